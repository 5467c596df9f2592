// Package mix is the SplitMix64 generator of Steele, Lea and Flood, used as an
// integer hash. Where keys land depends on it, so its output can never change.
package mix

// Step is what the generator adds to its state for each output.
const Step = 0x9e3779b97f4a7c15

// Hash maps distinct integers to distinct, evenly spread ones.
func Hash(n uint64) uint64 {
	n = HashTop(n)
	return n ^ n>>31
}

// BelowTop has the bits in which HashTop may differ from Hash.
const BelowTop = 1<<33 - 1

// HashTop is Hash without its last step, which leaves the top 31 bits as they are.
func HashTop(n uint64) uint64 {
	n += Step
	n = (n ^ n>>30) * 0xbf58476d1ce4e5b9
	return (n ^ n>>27) * 0x94d049bb133111eb
}

// Stream returns output number i, counting from 0, of the generator with a seed.
func Stream(seed, i uint64) uint64 { return Hash(seed + i*Step) }

// Fraction maps a random number to the range from 0 up to, but excluding, 1.
func Fraction(x uint64) float64 { return float64(x>>11) / (1 << 53) }
