package rendezvous

import (
	"math"
	"slices"

	"github.com/rota/rota/internal/base/mix"
)

// A List finds the node that comes first for a key. It is immutable.
//
// A scan gives every node a rough value, which is cheap and takes no branch, and keeps the two
// least. If they are too close for the rough values to decide, the plain code does. So the result
// is always that of the plain code.
type List struct {
	seeds   []uint64
	weights []float64 // nil if all are equal

	scanner scanner
	blocks  []block // nil if the plain code is quicker
}

// A scanner is a set of instructions.
type scanner int

const (
	portable scanner = iota
	avx2
	avx512
)

// A block is eight nodes, as the scans read them.
type block struct {
	seeds [8]uint64
	// A rough value has the node's index in its low bits, which is the tag. With equal weights it is
	// an integer, and otherwise a positive float64. drawsAVX2 reads only a tag's low half.
	tags [8]uint64
	// scales are half of the weights' inverses.
	scales [8]float64
}

const (
	// A float64 has 52 bits of fraction. The top 31 take those of a draw, which are final before the
	// last step of its hash. That leaves the rest for the index.
	indexBits = 21
	indexMask = 1<<indexBits - 1

	one = 0x3ff << 52 // the bits of 1.0
	// The last block is filled up with nodes whose values are far above any other.
	fillerDraw, fillerScore = math.MaxUint64, 0x7f0 << 52

	// With fewer nodes of equal weight, the plain code is done before a vector scan has begun.
	leastScanned = 7
	// With more nodes, the plain code takes so few logarithms that it beats the portable scan.
	mostScannedPortably = 250
	// drawsAVX2 has 32 bits for both the draw and the index. At this length that leaves four picks
	// in ten undecided, and with more nodes it would only delay the plain code.
	mostDrawsWithAVX2 = 1 << 16
)

// New returns a list of at least one node, in order of ID. It keeps the slices.
func New(seeds []uint64, weights []float64) List { return newList(seeds, weights, bestScanner()) }

func newList(seeds []uint64, weights []float64, s scanner) List {
	l := List{seeds: seeds, scanner: s}
	if slices.Min(weights) != slices.Max(weights) {
		l.weights = weights
	}
	if !l.scanPays() {
		return l
	}
	l.blocks = make([]block, (len(seeds)+7)/8)
	for i := range 8 * len(l.blocks) {
		switch b := &l.blocks[i/8]; {
		case i < len(seeds):
			b.seeds[i%8], b.tags[i%8], b.scales[i%8] = seeds[i], uint64(i), 0.5/weights[i]
		case l.weights == nil:
			b.tags[i%8] = fillerDraw
		default:
			b.tags[i%8] = fillerScore
		}
	}
	return l
}

func (l *List) scanPays() bool {
	switch n, equal := len(l.seeds), l.weights == nil; {
	case l.scanner == portable:
		return !equal && n <= mostScannedPortably
	case equal && (n < leastScanned || l.scanner == avx2 && n > mostDrawsWithAVX2):
		return false
	default:
		return n <= indexMask
	}
}

// First returns the index of the key's first node.
func (l *List) First(key uint64) int {
	switch {
	case l.weights != nil:
		return l.firstByScore(key)
	case l.blocks != nil:
		if first, decided := scanDraws(l.scanner, l.blocks, key); decided {
			return first
		}
	}
	return leastDraw(l.seeds, key)
}

// firstByScore takes no logarithm unless two scores are close. With u as the fraction of a draw,
// -ln(1-u) is at least u + u²/2, which is the rough value, and at most u³/(3(1-u)) more.
func (l *List) firstByScore(key uint64) int {
	if l.blocks != nil {
		first, second := l.scanScores(key)
		i := int(first & indexMask)
		u := mix.Fraction(Draw(key, l.seeds[i]))
		const rounding = 1e-6 // far more than that of either side
		if most := (u+u*u/2)*(1-u) + u*u*u/3; most*(1+rounding) < math.Float64frombits(second&^indexMask)*l.weights[i]*(1-u) {
			return i
		}
	}
	return leastScore(l.seeds, l.weights, key)
}

// scanScoresPortable returns the two least rough values.
func (l *List) scanScoresPortable(key uint64) (first, second uint64) {
	first, second = fillerScore, fillerScore
	for i, seed := range l.seeds {
		v := math.Float64frombits(one | mix.HashTop(key^seed)>>12&^indexMask) // 1+u
		value := math.Float64bits((v*v-1)*l.blocks[uint(i)/8].scales[uint(i)%8])&^indexMask | uint64(i)
		first, second = min(first, value), min(second, max(first, value))
	}
	return first, second
}
