// Package storetest checks that a [snowflake.Store] keeps its contract.
package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/snowflake"
)

// Run tests a store, in new spaces with random names, which it leaves behind. It
// cannot tell whether writes survive a crash.
func Run(t *testing.T, store snowflake.Store) {
	for name, test := range map[string]func(space){
		"SwapsOnlyWhatMatches":        swapsOnlyWhatMatches,
		"KeepsNamesApart":             keepsNamesApart,
		"KeepsBytesExactly":           keepsBytesExactly,
		"LosesNoConcurrentWrite":      losesNoConcurrentWrite,
		"CreatesOnlyOnce":             createsOnlyOnce,
		"ObeysItsContext":             obeysItsContext,
		"GivesGeneratorsTheirWorkers": givesGeneratorsTheirWorkers,
	} {
		t.Run(name, func(t *testing.T) { test(space{t, store, "test-" + rand.Text()}) })
	}
}

type space struct {
	*testing.T
	store snowflake.Store
	name  string
}

func (s space) swap(key string, old, next []byte, want bool) {
	s.Helper()
	if got, err := s.store.CompareAndSwap(s.Context(), s.name, key, old, next); got != want || err != nil {
		s.Fatalf("CompareAndSwap(%q, %q, %.20q, %.20q) = %v, %v; want %v", s.name, key, old, next, got, err, want)
	}
}

func (s space) holds(want map[string][]byte) {
	s.Helper()
	if got, err := s.store.Load(s.Context(), s.name); err != nil || !maps.EqualFunc(got, want, bytes.Equal) {
		s.Fatalf("Load(%q) = %.20q, %v; want %.20q", s.name, got, err, want)
	}
}

func swapsOnlyWhatMatches(s space) {
	a, b := []byte("a"), []byte("b")
	s.holds(nil)
	s.swap("k", a, b, false)
	s.holds(nil)
	s.swap("k", nil, a, true)
	s.swap("k", nil, a, false)
	for _, other := range []string{"b", "A", "a ", "a\x00"} {
		s.swap("k", []byte(other), b, false)
	}
	s.holds(map[string][]byte{"k": a})
	s.swap("k", a, b, true)
	s.swap("k", a, b, false)
	s.holds(map[string][]byte{"k": b})
}

func keepsNamesApart(s space) {
	names := []string{"a", "A", "a ", "a/b", "a%2Fb", "a:b", "a.lock", ".", "..", "../a", "é", "{a}", "'", "*", strings.Repeat("é", 24)}
	want := map[string][]byte{}
	for _, key := range append(names, strings.Repeat("é", 40)) {
		s.swap(key, nil, []byte(key), true)
		want[key] = []byte(key)
	}
	for _, suffix := range names {
		space{s.T, s.store, s.name + suffix}.swap("b", nil, []byte(suffix), true)
	}
	for _, suffix := range names {
		space{s.T, s.store, s.name + suffix}.holds(map[string][]byte{"b": []byte(suffix)})
	}
	s.holds(want)
}

func keepsBytesExactly(s space) {
	value := make([]byte, 4096)
	for i := range value {
		value[i] = byte(i)
	}
	s.swap("k", nil, value, true)
	s.holds(map[string][]byte{"k": value})
	s.swap("k", value[:4095], value[1:], false)
	s.swap("k", value, value[1:], true)
}

func losesNoConcurrentWrite(s space) {
	const writers, each = 8, 10
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			for done := 0; done < each; {
				records, err := s.store.Load(s.Context(), s.name)
				var swapped bool
				if err == nil {
					count, _ := strconv.Atoi(string(records["n"]))
					swapped, err = s.store.CompareAndSwap(s.Context(), s.name, "n", records["n"], fmt.Append(nil, count+1))
				}
				if err != nil {
					s.Error(err)
					return
				}
				if swapped {
					done++
				}
			}
		})
	}
	wg.Wait()
	s.holds(map[string][]byte{"n": fmt.Append(nil, writers*each)})
}

func createsOnlyOnce(s space) {
	for key := range 200 {
		var winners atomic.Int32
		var wg sync.WaitGroup
		start := make(chan struct{})
		for rival := range 4 {
			wg.Go(func() {
				<-start
				if swapped, _ := s.store.CompareAndSwap(s.Context(), s.name, strconv.Itoa(key), nil, fmt.Append(nil, rival)); swapped {
					winners.Add(1)
				}
			})
		}
		close(start)
		if wg.Wait(); winners.Load() != 1 {
			s.Fatalf("%d rivals were told that they had created one record", winners.Load())
		}
	}
}

func obeysItsContext(s space) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	if _, err := s.store.Load(ctx, s.name); err == nil {
		s.Error("Load succeeded after its context had ended")
	}
	if swapped, err := s.store.CompareAndSwap(ctx, s.name, "k", nil, []byte("a")); swapped || err == nil {
		s.Errorf("CompareAndSwap = %v, %v after its context had ended", swapped, err)
	}
}

func givesGeneratorsTheirWorkers(s space) {
	var workers sync.Map
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			g, err := snowflake.Open(s.Context(), s.store, snowflake.Config{Space: s.name, Grant: time.Hour})
			if err != nil {
				s.Error(err)
				return
			}
			s.Cleanup(func() {
				if err := g.Close(); err != nil {
					s.Error(err)
				}
			})
			if _, shared := workers.LoadOrStore(g.Stats().Worker, true); shared {
				s.Errorf("two generators got worker %d", g.Stats().Worker)
			}
		})
	}
	wg.Wait()
}
