package upstream

import (
	"context"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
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
	g.mu.Lock()
	members := g.members
	g.mu.Unlock()

	var probes errgroup.Group
	probes.SetLimit(g.cfg.Check.Concurrency)
	for _, n := range members {
		probes.Go(func() error {
			g.check(n)
			return nil
		})
	}
	_ = probes.Wait() // check keeps each result with its member
}

func (g *Group[T]) check(n *Node[T]) {
	if n.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(n.ctx, g.cfg.Check.Timeout)
	defer cancel()
	err := g.cfg.Check.Probe(ctx, n.Value())
	if n.ctx.Err() != nil {
		return
	}
	g.change(func() {
		if down := n.downBecause != ""; down == (err != nil) {
			n.contrary = 0
			return
		}
		n.contrary++
		switch {
		case err != nil && n.contrary >= g.cfg.Check.Fall:
			n.downBecause, n.contrary = "check failed: "+err.Error(), 0
		case err == nil && n.contrary >= g.cfg.Check.Rise:
			// Only a rise ends an ejection early. Checks that pass all along say
			// nothing about why the real work fails.
			n.downBecause, n.contrary = "", 0
			g.forget(n)
			g.startWarming(n, g.now())
			g.readmit(n, "its checks pass", g.now())
		}
		g.settle(n, "its checks pass")
	})
}
