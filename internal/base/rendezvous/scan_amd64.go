//go:build !purego

package rendezvous

import (
	"math/bits"

	"golang.org/x/sys/cpu"
)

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

// scanDraws returns the first of nodes with equal weights, if the rough values can decide.
func scanDraws(s scanner, blocks []block, key uint64) (index int, decided bool) {
	if s == avx512 {
		first, second := drawsAVX512(blocks, key)
		return int(first & indexMask), first^second > indexMask
	}
	indexes := uint32(1)<<bits.Len(uint(8*len(blocks)-1)) - 1
	first, second := drawsAVX2(blocks, key, indexes)
	return int(first & indexes), first^second > indexes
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
func drawsAVX2(blocks []block, key uint64, indexes uint32) (first, second uint32)

//go:noescape
func scoresAVX2(blocks []block, key uint64) (first, second uint64)
