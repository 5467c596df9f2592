//go:build purego

package rota

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"

	"github.com/rota/rota/internal/base/cacheline"
)

// shards is a set of ticket counters. Portable Go cannot tell which processor
// it is on, so each pick takes one at random: cores seldom queue for the same
// counter, though the counters still move between their caches.
type shards struct {
	all []shard
}

type shard struct {
	next atomic.Uint64
	_    [cacheline.Size - 8]byte
}

func (s *shards) init(start uint64) {
	s.all = make([]shard, runtime.GOMAXPROCS(0))
	for i := range s.all {
		s.all[i].next.Store(start + uint64(i))
	}
}

func (s *shards) take() uint64 {
	return s.all[rand.IntN(len(s.all))].next.Add(1) - 1
}
