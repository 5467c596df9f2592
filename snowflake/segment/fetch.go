package segment

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/internal/base/pause"
)

var errWentBack = errors.New("segment: the counter has gone back")

// prefetch fetches a new range each time that one comes into use, until the generator is closed.
func (g *Generator) prefetch(last *span) {
	least, size := last.size, last.size
	var fetchedAt time.Time
	for {
		select {
		case <-g.ctx.Done():
			return
		case <-g.wanted:
		}
		switch age := time.Since(fetchedAt); {
		case fetchedAt.IsZero():
		case age < g.cfg.Span:
			size = max(size+min(size, g.cfg.MaxStep-size), least)
		case age/2 >= g.cfg.Span:
			size = max(size/2, least)
		}
		if last = g.fetchUntilSuccess(size, last.start+last.size); last == nil {
			return
		}
		fetchedAt = time.Now()
		g.mu.Lock()
		g.spare, g.failure, g.stats.Step = last, nil, last.size
		g.wake()
		g.mu.Unlock()
	}
}

// wake wakes the callers that wait for a range. It needs g.mu.
func (g *Generator) wake() {
	close(g.changed)
	g.changed = make(chan struct{})
}

// fetchUntilSuccess fetches until it succeeds, or returns nil if it never will.
func (g *Generator) fetchUntilSuccess(size, from int64) *span {
	backoff := pause.Backoff{First: 10 * time.Millisecond, Longest: time.Second}
	for {
		ctx, cancel := context.WithTimeout(g.ctx, 10*time.Second)
		s, err := g.fetch(ctx, size, from)
		cancel()
		if err == nil || g.ctx.Err() != nil {
			return s
		}
		g.mu.Lock()
		g.failure = err
		g.stats.StoreErrors++
		g.wake()
		g.mu.Unlock()
		if g.cfg.OnStoreError != nil {
			g.cfg.OnStoreError(err)
		}
		if errors.Is(err, errWentBack) {
			return nil // more fetches would hand out ranges that other generators have used
		}
		if !backoff.Wait(g.ctx) {
			return nil
		}
	}
}

func (g *Generator) fetch(ctx context.Context, size, from int64) (*span, error) {
	start, end, err := g.source(ctx, g.tag, size)
	switch {
	case err != nil:
		return nil, fmt.Errorf("segment: fetching a range of %q: %w", g.tag, err)
	case end <= start || start < 0:
		return nil, fmt.Errorf("segment: the range of %q from %d to %d is empty or negative", g.tag, start, end)
	case start < from:
		return nil, fmt.Errorf("%w: that of %q is at %d, after %d", errWentBack, g.tag, start, from)
	}
	return &span{start: start, size: end - start, prefetchAt: (end - start) / 10}, nil
}
