// Package overdue keeps an Open call from waiting in silence. Some clients, such as
// etcd's, wait for a server that is down instead of failing.
package overdue

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/pause"
)

// Interval is far above the time that a working store takes.
const Interval = 5 * time.Second

// Report passes the cause of a wait to onError after each Interval, until stop is
// called. If onError is nil, it logs the cause with slog.Default().
func Report(cause func() error, onError func(error)) (stop func()) {
	if onError == nil {
		onError = func(err error) { slog.Warn("an ID generator is waiting for its store", "error", err) }
	}
	ctx, cancel := context.WithCancel(context.Background())
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for pause.For(ctx, Interval) {
			onError(cause())
		}
	})
	return func() {
		cancel()
		reporting.Wait()
	}
}
