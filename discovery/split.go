package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/internal/base/trouble"
	"github.com/rota/rota/upstream"
)

// A Split joins several feeds into one, and gives each a share of the work whatever its
// number of members, as for a canary. It does so by setting weights, so the group needs
// a policy that takes them. It is safe for concurrent use. Make one with [NewSplit].
//
// Within a feed, members divide its share by their own weights. The shares apply to each
// priority apart. A feed with no member that takes work leaves its share to the others.
// The members of a feed whose share is 0 drain. An ID that is in several feeds is one
// member, with its part of each share.
//
// The first list waits for every feed whose share is above 0, and fails if one of those does. A
// feed that fails later is logged and started again, and keeps its last list. The part of a
// member that is ejected, down or drained by the group goes to the members of all feeds. A
// change in the number of a feed's members changes their weights, so some keys move between the
// feeds.
type Split[T any] struct {
	feeds map[string]Feed[T]
	names []string // sorted

	mu       sync.Mutex // guards the rest, and is held while a list is published
	shares   map[string]int
	lists    map[string]feedList[T]           // each feed's last good one
	troubles map[string]error                 // of the feeds that are failing or waiting
	awaited  map[string]bool                  // the feeds that this run's first list waits for, if they have a share
	publish  func([]upstream.Member[T]) error // nil unless it is running
	started  bool                             // a list has been accepted
}

// maxShare allows parts per million.
const maxShare = 1_000_000

// NewSplit returns a split of feeds, whose names are for shares and for errors. It refuses
// the same shares as [Split.SetShares].
func NewSplit[T any](feeds map[string]Feed[T], shares map[string]int) (*Split[T], error) {
	s := &Split[T]{feeds: maps.Clone(feeds), names: slices.Sorted(maps.Keys(feeds)), lists: map[string]feedList[T]{}}
	for _, name := range s.names {
		if feeds[name] == nil {
			return nil, fmt.Errorf("discovery: the feed %q is nil", name)
		}
	}
	if err := s.SetShares(shares); err != nil {
		return nil, err
	}
	return s, nil
}

// SetShares gives every feed a share from 0 to 1,000,000, of which one must be above 0.
// Only their ratio matters. If the split is running and past its first list, the group has the
// new weights when it returns. After an error the old shares stay.
func (s *Split[T]) SetShares(shares map[string]int) error {
	if named := slices.Sorted(maps.Keys(shares)); !slices.Equal(named, s.names) {
		return fmt.Errorf("discovery: the shares are for %q, but the feeds are %q", named, s.names)
	}
	anyWork := false
	for _, name := range s.names {
		if shares[name] < 0 || shares[name] > maxShare {
			return fmt.Errorf("discovery: the share of %q is %d, must be from 0 to %d", name, shares[name], maxShare)
		}
		anyWork = anyWork || shares[name] > 0
	}
	if !anyWork {
		return errors.New("discovery: no feed has a share above 0")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.shares
	s.shares = maps.Clone(shares)
	err := s.update()
	if err != nil {
		s.shares = old
		_ = s.update() // or the refusal would pass for a failing feed until its next list
	}
	return err
}

// Feed returns the joined feed, which can serve one group at a time.
//
// Its first list waits for every feed whose share is above 0, and it fails if one of those
// fails before then. Later, a feed that fails is logged and started again. Meanwhile it
// keeps its last list, and the others carry on.
//
// When it is run again, as when a gRPC client wakes, it waits for those feeds again, since
// their old addresses may be other servers' by now. One that fails then, or is silent for
// 400 ms, keeps its last list.
func (s *Split[T]) Feed() Feed[T] { return s.run }

func (s *Split[T]) run(ctx context.Context, publish func([]upstream.Member[T]) error) error {
	if ctx.Value(inSubsetKey{}) != nil {
		return errors.New("discovery: a subset of a split would lose its shares; take a subset of each of its feeds")
	}
	s.mu.Lock()
	if s.publish != nil {
		s.mu.Unlock()
		return errors.New("discovery: the split is already running; make one for each group")
	}
	s.publish, s.troubles, s.awaited = publish, map[string]error{}, map[string]bool{}
	for _, name := range s.names {
		s.awaited[name] = true
	}
	s.mu.Unlock()

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var running sync.WaitGroup
	for _, name := range s.names {
		running.Go(func() {
			if err := s.follow(ctx, name); err != nil {
				fail(err)
			}
		})
	}
	if pause.For(ctx, rerunWait) {
		s.stopAwaitingSilentFeeds(ctx)
	}
	<-ctx.Done() // even if every feed has ended, since the shares can still change
	running.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.publish = nil; !s.started {
		clear(s.lists)
	}
	if len(s.troubles) > 0 { // a later run would not know of them, and so never end them
		trouble.Report(ctx, nil)
	}
	return context.Cause(ctx)
}

// rerunWait is how long a split that runs again waits for a feed. It is a little under the 500 ms
// after which a gRPC resolver uses its own last list, which has none of the other feeds' new
// lists, and may have old shares.
const rerunWait = 400 * time.Millisecond

var errSilent = errors.New("it has sent no list since the split started again")

func (s *Split[T]) stopAwaitingSilentFeeds(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range s.names {
		if s.started && s.awaited[name] && s.shares[name] > 0 {
			s.setTrouble(ctx, name, errSilent)
		}
	}
}

// longestRestart is the longest wait before one of a split's feeds starts again, as by default under Follow.
const longestRestart = 5 * time.Second

// follow keeps one feed running. It returns an error if the split cannot start without that feed.
func (s *Split[T]) follow(ctx context.Context, name string) error {
	// Only a good list ends a failure. A feed also ends its own trouble just before it fails again.
	var failure atomic.Pointer[error]
	failure.Store(new(error))
	setTrouble := func(err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.setTrouble(ctx, name, cmp.Or(err, *failure.Load()))
	}
	setFailure := func(err error) {
		failure.Store(&err)
		setTrouble(nil)
	}
	backoff := pause.Backoff{First: firstRestart, Longest: longestRestart}
	for {
		began := time.Now()
		var lastResort atomic.Bool
		err := s.feeds[name](withLastResortFlag(trouble.WithListener(ctx, setTrouble), &lastResort), func(members []upstream.Member[T]) error {
			err := s.setList(name, feedList[T]{slices.Clone(members), lastResort.Load()})
			setFailure(err)
			return err
		})
		s.mu.Lock()
		_, listed := s.lists[name]
		needed := !s.started && s.shares[name] > 0
		if err == nil && ctx.Err() == nil {
			s.stopAwaiting(name)
		}
		s.mu.Unlock()
		switch {
		case ctx.Err() != nil, err == nil && listed:
			return nil
		case err == nil:
			err = errors.New("it ended without a list")
		}
		if needed {
			return feedError(name, err)
		}
		if setFailure(err); time.Since(began) > longestRestart {
			backoff.Reset()
		}
		if !backoff.Wait(ctx) {
			return nil
		}
	}
}

func feedError(name string, err error) error {
	return fmt.Errorf("discovery: the feed %q: %w", name, err)
}

// setTrouble reports the trouble of all the feeds as one, so that good news from one
// does not hide bad news from another. It needs s.mu.
func (s *Split[T]) setTrouble(ctx context.Context, name string, err error) {
	if err == nil && s.troubles[name] == nil {
		return
	}
	s.troubles[name] = err
	var all []error
	for _, name := range s.names {
		if err := s.troubles[name]; err != nil {
			all = append(all, feedError(name, err))
		}
	}
	trouble.Report(ctx, errors.Join(all...))
	s.stopAwaiting(name)
}

// stopAwaiting lets a feed's list from an earlier run serve. It needs s.mu.
func (s *Split[T]) stopAwaiting(name string) {
	if s.started && s.awaited[name] {
		delete(s.awaited, name)
		_ = s.update() // whoever refuses the list knows why
	}
}

// setList takes a feed's new list, or keeps its old one if that is refused.
func (s *Split[T]) setList(name string, list feedList[T]) error {
	if err := checkList(list.members); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	old, had := s.lists[name]
	awaited := s.awaited[name]
	s.lists[name], s.awaited[name] = list, false
	err := s.update()
	if err != nil {
		if s.lists[name], s.awaited[name] = old, awaited; !had {
			delete(s.lists, name)
		}
	}
	return err
}

// update publishes the joined list, if there is one yet. It needs s.mu.
func (s *Split[T]) update() error {
	if s.publish == nil {
		return nil
	}
	parts := make([]part[T], len(s.names))
	for i, name := range s.names {
		if s.awaited[name] && s.shares[name] > 0 {
			return nil
		}
		parts[i] = part[T]{s.lists[name], s.shares[name]}
	}
	drainLastResorts(parts)
	err := s.publish(join(parts))
	if err == nil {
		s.started = true
		clear(s.awaited)
	}
	return err
}
