// Package discovery keeps a group's members in step with a file, DNS, Kubernetes,
// or a source of your own.
package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/internal/base/trouble"
	"github.com/rota/rota/upstream"
)

// ErrEmpty means that a reading had no members. That is far more often a mistake
// than a wish to serve nothing, so it is refused. To stop all traffic, drain.
var ErrEmpty = errors.New("discovery: the list is empty")

// A Source reads the whole list of members. It must return when ctx ends.
type Source[T any] func(ctx context.Context) ([]upstream.Member[T], error)

const defaultTimeout = 10 * time.Second

// read takes one reading, and refuses an empty one.
func (s Source[T]) read(ctx context.Context, timeout time.Duration) ([]upstream.Member[T], error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	members, err := s(ctx)
	if err == nil && len(members) == 0 {
		return nil, ErrEmpty
	}
	return members, err
}

// Config sets up [Watch] or [Follow].
type Config struct {
	Interval time.Duration // between readings, or the longest wait before a failed feed starts again; 0 means 5 s
	Timeout  time.Duration // for one reading, or a feed's first list; 0 means 10 s

	// Logger is told when readings begin to fail, fail differently, or recover.
	// Nil means slog.Default().
	Logger *slog.Logger
}

func (c Config) resolve() (Config, error) {
	if c.Interval < 0 || c.Timeout < 0 {
		return c, fmt.Errorf("discovery: Interval is %v and Timeout is %v, and neither may be negative", c.Interval, c.Timeout)
	}
	c.Interval = cmp.Or(c.Interval, 5*time.Second)
	c.Timeout = cmp.Or(c.Timeout, defaultTimeout)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, nil
}

// A Watcher updates a group from a source. A reading that fails, is empty or is
// refused by the group leaves the last good list serving.
type Watcher struct {
	cfg          Config
	update       func(context.Context) error // nil for a feed
	setListError func(error)                 // the group's

	ctx     context.Context
	stop    context.CancelFunc
	polling sync.WaitGroup

	mu      sync.Mutex // held for a whole reading, so that an older one cannot overtake
	failure string     // of the latest, or ""
	trouble string     // what a feed that is still running is waiting out, or ""
}

// Watch gives the group a first reading, and then one at every interval until the
// watcher is closed. It fails if the first does. The context bounds only that one.
func Watch[T any](ctx context.Context, group *upstream.Group[T], source Source[T], cfg Config) (*Watcher, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	w := &Watcher{cfg: cfg, setListError: group.SetListError, update: func(ctx context.Context) error {
		members, err := source.read(ctx, cfg.Timeout)
		if err != nil {
			return redact.Error(err)
		}
		return redact.Error(group.Update(members))
	}}
	if err := w.update(ctx); err != nil {
		return nil, err
	}
	w.setListError(nil) // an earlier watcher may have left one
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

// Refresh takes a reading now, as on SIGHUP. A feed is always current, so for one it
// only reports whether the feed is failing.
func (w *Watcher) Refresh() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx.Err() != nil {
		return errors.New("discovery: the watcher is closed")
	}
	if w.update == nil {
		return w.problem()
	}
	return w.note(w.update(w.ctx))
}

// problem returns why the list may be out of date, or nil. It needs w.mu.
func (w *Watcher) problem() error {
	if text := cmp.Or(w.failure, w.trouble); text != "" {
		return errors.New(text)
	}
	return nil
}

// note logs a result if it is news, and returns it. It needs w.mu.
func (w *Watcher) note(err error) error {
	switch {
	case w.ctx.Err() != nil:
		return err
	case err != nil && err.Error() != w.failure:
		w.failure = err.Error()
		w.cfg.Logger.Error("keeping the last good list of members", "error", err)
	case err == nil && w.failure != "":
		w.failure = ""
		w.cfg.Logger.Info("the list of members is good again")
	}
	w.setListError(w.problem())
	return err
}

// noteTrouble logs trouble if it is news.
func (w *Watcher) noteTrouble(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.ctx.Err() != nil:
		return
	case err != nil && err.Error() != w.trouble:
		w.trouble = err.Error()
		w.cfg.Logger.Warn(trouble.Message, "error", err)
	case err == nil && w.trouble != "":
		w.trouble = ""
		w.cfg.Logger.Info("no longer " + trouble.Message)
	}
	w.setListError(w.problem())
}

// Close stops the readings, and leaves the group's members as they are. The list no longer
// counts as stale, since nothing else would end that.
func (w *Watcher) Close() error {
	w.stop()
	w.polling.Wait()
	w.mu.Lock() // wait for a caller's Refresh too
	defer w.mu.Unlock()
	if w.problem() != nil {
		w.failure, w.trouble = "", ""
		w.setListError(nil)
	}
	return nil
}
