package upstream

import (
	"cmp"
	"time"

	"github.com/rota/rota/upstream/internal/member"
)

// Rules change how one kind of work is treated; see [Group.With]. A zero field keeps what the group has.
type Rules[T any] struct {
	// Only says which members may get the work. No retry, hedge, rescue, session or last resort
	// goes to another. The members that it allows share the work by the group's policy, with their
	// own backups and zones. If it allows none, the error is [rota.ErrNoNodes].
	//
	// A member is ejected for doing worse than those that have shared work with it in the last 10 to
	// 20 s. So if all that Only allows fail or hang together, none is ejected. To fail over then, allow a
	// backup too. Rules that overlap make all of their members peers, as work with no Only does for the
	// whole group. A member whose peers are idle, or that has none, is compared with the whole group.
	//
	// It is called for every member at each attempt, and again while the work waits for room,
	// on any goroutine. So it must be quick, and must not call the group. See also [Group.Recheck].
	Only func(Member[T]) bool

	MaxAttempts int           // as in [Config]
	RetryFor    time.Duration // as in [Config]

	// Criticality orders the queue: higher leaves it first. It may be negative. If MaxQueue
	// callers wait already, the work takes the place of one whose Criticality is lower.
	// Config.Shed refuses lower work first.
	Criticality int
}

// With returns the same group under other rules. It is cheap enough to call for each request,
// and starts nothing. Members, load, health, the queue and the budgets are shared, and the result
// follows later changes to them. Its methods that do not lease a member act on the whole group,
// except that Close does nothing.
//
// With on the result adds to its rules: a member must then pass both Only functions.
func (g *Group[T]) With(r Rules[T]) *Group[T] { return &Group[T]{g.core, g, r} }

// Recheck makes the work that waits for room ask its [Rules.Only] again. Call it when something
// has changed that such a function reads, other than the members.
func (g *Group[T]) Recheck() {
	if g.gate.Waiting() > 0 {
		g.gate.MembersChanged()
		g.gate.Serve()
	}
}

// RetryLimits returns the MaxAttempts and RetryFor that apply to g's work now. It is for a caller
// that repeats work or waits by itself, and must follow [Group.Reconfigure].
func (g *Group[T]) RetryLimits() (maxAttempts int, retryFor time.Duration) {
	l := g.limitsOf((*groupRules[T])(g))
	return l.maxAttempts, l.retryFor
}

// rules are those of a group that came from With, without the type of its values.
type rules interface {
	member.Filter
	limits() limits
}

// limits are rules or settings. A zero field is one that nothing sets.
type limits struct {
	maxAttempts, criticality int
	retryFor                 time.Duration
}

// groupRules implements rules with no allocation of its own.
type groupRules[T any] Group[T]

func (r *groupRules[T]) Allows(l *member.Listing) bool {
	m := memberOf[T](l)
	for g := (*Group[T])(r); g.wider != nil; g = g.wider {
		if g.rules.Only != nil && !g.rules.Only(*m) {
			return false
		}
	}
	return true
}

func (r *groupRules[T]) limits() (l limits) {
	for g := (*Group[T])(r); g.wider != nil; g = g.wider {
		l = l.or(limits{max(g.rules.MaxAttempts, 0), g.rules.Criticality, max(g.rules.RetryFor, 0)})
	}
	return l
}

func (l limits) or(wider limits) limits {
	return limits{cmp.Or(l.maxAttempts, wider.maxAttempts), cmp.Or(l.criticality, wider.criticality), cmp.Or(l.retryFor, wider.retryFor)}
}

// applyRules puts a request under g's rules. g must have come from With.
func (g *Group[T]) applyRules(r *request) {
	r.rules = (*groupRules[T])(g)
	for ; g.wider != nil && r.Only == nil; g = g.wider {
		if g.rules.Only != nil {
			r.Only = r.rules
		}
	}
}

// limitsOf takes nil for work with no rules.
func (g *core) limitsOf(r rules) limits {
	s := g.settings()
	group := limits{maxAttempts: s.maxAttempts, retryFor: s.retryFor}
	if r == nil {
		return group
	}
	return r.limits().or(group)
}
