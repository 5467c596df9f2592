// Package discovery keeps a group's members in step with a file, with DNS, or
// with a source of your own.
package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/rota/rota/upstream"
)

// ErrEmpty means that a reading had no members. That is far more often a mistake
// than a wish to serve nothing, so it is refused. To stop all traffic, drain.
var ErrEmpty = errors.New("discovery: the list is empty")

// A Source reads the whole list of members. It must return when ctx ends.
type Source[T any] func(ctx context.Context) ([]upstream.Member[T], error)

// Map converts the values of a source, for a group that is not one of URLs.
func Map[From, To any](source Source[From], convert func(From) To) Source[To] {
	return func(ctx context.Context) ([]upstream.Member[To], error) {
		from, err := source(ctx)
		if err != nil {
			return nil, err
		}
		to := make([]upstream.Member[To], len(from))
		for i, m := range from {
			to[i] = upstream.Member[To]{ID: m.ID, Value: convert(m.Value), Weight: m.Weight, Priority: m.Priority, Draining: m.Draining}
		}
		return to, nil
	}
}

// Config sets up [Watch].
type Config struct {
	Interval time.Duration // between readings; 0 means 5 s
	Timeout  time.Duration // for one reading; 0 means 10 s

	// Logger is told when readings begin to fail, fail differently, or recover.
	// Nil means slog.Default().
	Logger *slog.Logger
}

// A Watcher updates a group from a source. A reading that fails, is empty or is
// refused by the group leaves the last good list serving.
type Watcher struct {
	cfg    Config
	update func(context.Context) error

	ctx     context.Context
	stop    context.CancelFunc
	polling sync.WaitGroup

	mu      sync.Mutex // held for a whole reading, so that an older one cannot overtake
	failure string     // of the latest, or ""
}

// Watch gives the group a first reading, and then one at every interval until the
// watcher is closed. It fails if the first does. The context bounds only that one.
func Watch[T any](ctx context.Context, group *upstream.Group[T], source Source[T], cfg Config) (*Watcher, error) {
	if cfg.Interval < 0 || cfg.Timeout < 0 {
		return nil, fmt.Errorf("discovery: Interval is %v and Timeout is %v, and neither may be negative", cfg.Interval, cfg.Timeout)
	}
	cfg.Interval = cmp.Or(cfg.Interval, 5*time.Second)
	cfg.Timeout = cmp.Or(cfg.Timeout, 10*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	w := &Watcher{cfg: cfg, update: func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
		defer cancel()
		members, err := source(ctx)
		if err != nil {
			return err
		}
		if len(members) == 0 {
			return ErrEmpty
		}
		return group.Update(members)
	}}
	if err := w.update(ctx); err != nil {
		return nil, err
	}
	w.ctx, w.stop = context.WithCancel(context.Background())
	w.polling.Go(w.poll)
	return w, nil
}

func (w *Watcher) poll() {
	ticker := time.NewTicker(w.cfg.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-w.ctx.Done():
			return
		case <-ticker.C:
			_ = w.Refresh() // it has been logged
		}
	}
}

// Refresh takes a reading now, as on SIGHUP.
func (w *Watcher) Refresh() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx.Err() != nil {
		return errors.New("discovery: the watcher is closed")
	}
	err := w.update(w.ctx)
	switch {
	case w.ctx.Err() != nil:
	case err != nil && err.Error() != w.failure:
		w.failure = err.Error()
		w.cfg.Logger.Error("keeping the last good list of members", "error", err)
	case err == nil && w.failure != "":
		w.failure = ""
		w.cfg.Logger.Info("the list of members is good again")
	}
	return err
}

// Close stops the readings, and leaves the group as it is.
func (w *Watcher) Close() error {
	w.stop()
	w.polling.Wait()
	w.mu.Lock() // wait for a caller's Refresh too
	defer w.mu.Unlock()
	return nil
}
