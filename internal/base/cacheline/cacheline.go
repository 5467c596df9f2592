// Package cacheline keeps words that different cores write away from each other.
package cacheline

// Size covers the 128-byte lines of Apple and POWER processors, and the pairs
// of 64-byte lines that x86 processors fetch together.
const Size = 128

// Pad puts the fields on either side of it on different lines.
type Pad [Size]byte
