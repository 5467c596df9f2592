package discovery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/internal/base/reread"
	"github.com/rota/rota/internal/base/trouble"
	"github.com/rota/rota/upstream"
)

// A Feed calls publish with the whole list of members, and again after each change,
// until ctx ends or it fails. Publish returns an error if the list was refused.
// Unlike a [Source], a feed may say that there are no members.
type Feed[T any] func(ctx context.Context, publish func([]upstream.Member[T]) error) error

// Poll returns a feed that reads a source at an interval, which must be above 0. It
// fails when a reading fails, is empty or takes over 10 s.
func Poll[T any](source Source[T], interval time.Duration) Feed[T] {
	return func(ctx context.Context, publish func([]upstream.Member[T]) error) error {
		if interval <= 0 {
			return fmt.Errorf("discovery: the interval is %v, must be above 0", interval)
		}
		for {
			asked := reread.Asked(ctx)
			members, err := source.read(ctx, defaultTimeout)
			if err == nil {
				err = publish(members)
			}
			if err != nil || !pause.Until(ctx, interval, asked) {
				return errors.Join(err, ctx.Err())
			}
		}
	}
}

// firstRestart is the wait before a failed feed starts again. It doubles up to Interval.
const firstRestart = 250 * time.Millisecond

// Follow keeps a group in step with a feed, until the watcher is closed. It returns
// after the first list, and fails if the feed fails before that. The context bounds
// only that wait. A feed that fails later is started again, and meanwhile the last
// good list keeps serving.
func Follow[T any](ctx context.Context, g *upstream.Group[T], feed Feed[T], cfg Config) (*Watcher, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	f := &follower[T]{Watcher: &Watcher{cfg: cfg, setListError: g.SetListError}, group: g, feed: feed, first: make(chan error, 1)}
	f.ctx, f.stop = context.WithCancel(trouble.WithListener(context.Background(), f.noteTrouble))
	f.polling.Go(f.run)

	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	select {
	case err = <-f.first:
	case <-ctx.Done():
		err = fmt.Errorf("discovery: waiting for the first list: %w", errors.Join(ctx.Err(), f.Refresh()))
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f.Watcher, nil
}

type follower[T any] struct {
	*Watcher
	group *upstream.Group[T]
	feed  Feed[T]

	first     chan error // gets the first result
	firstOnce sync.Once
}

func (f *follower[T]) run() {
	backoff := pause.Backoff{First: firstRestart, Longest: max(f.cfg.Interval, time.Millisecond)}
	for {
		began := time.Now()
		err := f.feed(f.ctx, func(members []upstream.Member[T]) error { return f.report(f.group.Update(members)) })
		if err == nil { // it has no more to say
			f.firstOnce.Do(func() { f.first <- errors.New("discovery: the feed ended without a list") })
			return
		}
		_ = f.report(err)
		if time.Since(began) > f.cfg.Interval {
			backoff.Reset()
		}
		if !backoff.Wait(f.ctx) {
			return
		}
	}
}

// report gives the first result to Follow, and the later ones to the log.
func (f *follower[T]) report(err error) error {
	err = redact.Error(err)
	isFirst := false
	f.firstOnce.Do(func() { isFirst = true; f.first <- err })
	if isFirst && err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.note(err)
}
