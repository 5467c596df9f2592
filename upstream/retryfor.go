package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/pause"
)

// The pauses of work under RetryFor. It finds a member that has come back within the longest.
const firstPause, longestPause = 50 * time.Millisecond, 250 * time.Millisecond

// timeLeft returns how much longer a request that has reached no member may keep trying.
func (g *core) timeLeft(r *request) time.Duration {
	return g.limitsOf(r.rules).retryFor - (g.clock.Now() - r.began)
}

// keepTrying follows a try that has failed with err. While there is no member to be had
// and time is left, it pauses and tries again. All that have paused return together when a member is
// back, so a full queue does not end their time.
func (g *core) keepTrying(ctx context.Context, r request, err error, try func(context.Context, request) (lease, error)) (l lease, _ error) {
	paused := r.Past.Paused()
	backoff := pause.Backoff{First: firstPause, Longest: longestPause}
	for left := g.timeLeft(&r); (errors.Is(err, rota.ErrNoNodes) || paused && mayWait(err)) && left > 0; left = g.timeLeft(&r) {
		if !pause.Until(ctx, min(backoff.Next(), left), g.ctx.Done()) {
			return l, fmt.Errorf("%w, still when the wait ended: %w", err, ctx.Err())
		}
		r.First, r.Subset, paused = nil, nil, true
		l, err = try(ctx, r)
	}
	return l, err
}
