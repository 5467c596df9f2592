package discovery

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/rendezvous"
	"github.com/rota/rota/upstream"
)

// Subset returns a feed of at most size members from each priority and zone, so that
// many gateways need not each connect to every backend. It fails unless size is above 0.
//
// Each call makes its own random choice, and keeps it when the feed is run again. One
// change in the list replaces at most one member. A member of the subset that begins to
// drain, or is not ready, is replaced at once, and stays listed beyond size.
//
// Some members are chosen by more gateways than others. So use a policy that follows
// load, such as [upstream.ShortestQueue], and only where there are many gateways.
//
// Weights do not affect who is chosen. Zones that are larger than size look equally large, so
// keep them about equal. A subset of a [Split] fails, since it would lose the shares: take one of
// each of its feeds.
func Subset[T any](feed Feed[T], size int) Feed[T] {
	s := &subset[T]{size: size, seed: rand.Uint64()}
	return func(ctx context.Context, publish func([]upstream.Member[T]) error) error {
		if size <= 0 {
			return fmt.Errorf("discovery: the size of the subset is %d, must be above 0", size)
		}
		return feed(context.WithValue(ctx, inSubsetKey{}, true), func(all []upstream.Member[T]) error { return s.pass(all, publish) })
	}
}

// inSubsetKey marks the context of a feed whose lists are cut down.
type inSubsetKey struct{}

type subset[T any] struct {
	size int
	seed uint64

	mu     sync.Mutex
	listed map[string]bool // the IDs in the last list that was accepted; guarded by mu, and never edited
}

// pass publishes the subset of a list, in the list's order.
func (s *subset[T]) pass(all []upstream.Member[T], publish func([]upstream.Member[T]) error) error {
	chosen := s.choose(all)
	err := publish(slices.DeleteFunc(slices.Clone(all), func(m upstream.Member[T]) bool { return !chosen[m.ID] }))
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.listed = chosen
	}
	return err
}

// choose returns the IDs of the subset. Weights play no part: the policy applies them,
// so a member that was also chosen more often would get its weight twice over.
func (s *subset[T]) choose(all []upstream.Member[T]) map[string]bool {
	type part struct {
		priority int
		zone     string
	}
	type candidate struct {
		id   string
		draw uint64
	}
	s.mu.Lock()
	listed := s.listed
	s.mu.Unlock()

	chosen, parts := map[string]bool{}, map[part][]candidate{}
	for _, m := range all {
		switch p := (part{m.Priority, strings.ToLower(m.Zone)}); {
		case !m.Draining && !m.NotReady:
			hash, _ := rota.StringKey(m.ID).Hash()
			parts[p] = append(parts[p], candidate{m.ID, rendezvous.Draw(s.seed, hash)})
		case listed[m.ID]:
			chosen[m.ID] = true
		}
	}
	for _, candidates := range parts {
		slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(a.draw, b.draw), cmp.Compare(a.id, b.id)) })
		for _, c := range candidates[:min(s.size, len(candidates))] {
			chosen[c.id] = true
		}
	}
	return chosen
}
