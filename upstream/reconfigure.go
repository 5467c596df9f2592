package upstream

import "github.com/rota/rota/upstream/internal/member"

// Reconfigure replaces all of the settings, while the group is in use. Members keep their health,
// their drains and their leases, and those who wait keep their places. A lower limit applies to new
// leases. An ejection or a drain that has begun lasts its time, unless Ejection.Disabled is set.
//
// Every setting can change. If cfg is invalid, or its policy cannot honour the members' weights,
// none does. The group of an HTTP transport or a gRPC balancer refuses the call, since its owner adds settings.
func (g *Group[T]) Reconfigure(cfg Config[T]) (err error) {
	if guard, guarded := g.guard.Load().(func(Config[T]) (Config[T], error)); guarded {
		if cfg, err = guard(cfg); err != nil {
			return err
		}
	}
	return g.configure(cfg)
}

// GuardReconfigure is for an owner that adds settings of its own, and hands its group to others. From now on
// [Group.Reconfigure] passes each Config through guard, which may complete or refuse it. The result is
// Reconfigure with no guard.
func (g *Group[T]) GuardReconfigure(guard func(Config[T]) (Config[T], error)) (unguarded func(Config[T]) error) {
	g.guard.Store(guard)
	return g.configure
}

func (g *Group[T]) configure(cfg Config[T]) error {
	s, err := cfg.settings()
	if err != nil {
		return err
	}
	return g.reconfigure(s)
}

func (g *core) reconfigure(s settings) error {
	defer g.gate.Serve()
	g.updating.Lock()
	defer g.updating.Unlock()
	if g.router.Closed() {
		return ErrClosed
	}
	nodes := g.roster.List()
	specs := make([]member.Spec, len(nodes))
	for i, n := range nodes {
		specs[i] = n.Listing().Spec
	}
	if err := checkWeights(specs, &s.route.Policy); err != nil {
		return err
	}
	g.cfg.Store(&s)
	g.events.setListener(g.ctx, s.onEvent)
	g.budgets.Configure(s.budgets)
	g.shedder.SetEnabled(s.shed)
	g.gate.Configure(s.maxQueue, s.loadBound)
	g.setRooms(nodes)
	g.router.Configure(s.route)
	g.monitor.Configure(s.monitor)
	g.checker.Configure(s.checks, nodes)
	g.router.Refresh()
	g.gate.MembersChanged()
	return nil
}
