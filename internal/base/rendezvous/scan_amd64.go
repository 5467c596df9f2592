//go:build !purego

package rendezvous

import "golang.org/x/sys/cpu"

// bestScanner follows GODEBUG too, as in cpu.avx512f=off.
func bestScanner() scanner {
	switch x := &cpu.X86; {
	case !x.HasAVX2 || !x.HasFMA:
		return portable
	case x.HasAVX512F && x.HasAVX512DQ:
		return avx512
	default:
		return avx2
	}
}

// scanDraws returns the two least rough values of nodes with equal weights.
func scanDraws(s scanner, blocks []block, key uint64) (first, second uint64) {
	if s == avx512 {
		return drawsAVX512(blocks, key)
	}
	return drawsAVX2(blocks, key)
}

// scanScores returns the two least rough values of nodes with weights.
func (l *List) scanScores(key uint64) (first, second uint64) {
	switch l.scanner {
	case avx512:
		return scoresAVX512(l.blocks, key)
	case avx2:
		return scoresAVX2(l.blocks, key)
	default:
		return l.scanScoresPortable(key)
	}
}

// Each needs at least one block.

//go:noescape
func drawsAVX512(blocks []block, key uint64) (first, second uint64)

//go:noescape
func scoresAVX512(blocks []block, key uint64) (first, second uint64)

//go:noescape
func drawsAVX2(blocks []block, key uint64) (first, second uint64)

//go:noescape
func scoresAVX2(blocks []block, key uint64) (first, second uint64)
