package upstream

import (
	"context"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/internal/health"
)

// runChecks checks every member once per interval until the group is closed.
func (g *Group[T]) runChecks() {
	interval := float64(g.cfg.Check.Interval)
	timer := time.NewTimer(time.Duration(interval * rand.Float64() / 10))
	defer timer.Stop()
	for {
		select {
		case <-g.ctx.Done():
			return
		case <-timer.C:
			timer.Reset(time.Duration(interval * (0.9 + rand.Float64()/5)))
			g.checkAll()
		}
	}
}

func (g *Group[T]) checkAll() {
	var probes errgroup.Group
	probes.SetLimit(g.cfg.Check.Concurrency)
	for _, n := range g.roster.list() {
		probes.Go(func() error {
			g.check(n)
			return nil
		})
	}
	_ = probes.Wait() // check keeps each result with its member
}

func (g *Group[T]) check(n *Node[T]) {
	if n.ctx.Err() != nil || n.state() == Removed {
		return
	}
	ctx, cancel := context.WithTimeout(n.ctx, g.cfg.Check.Timeout)
	defer cancel()
	err := g.cfg.Check.Probe(ctx, n.Value())
	if n.ctx.Err() == nil {
		g.report(func(t *health.Tracker, now time.Duration) { t.Checked(n.health, err, now) })
	}
}
