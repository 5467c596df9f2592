package attempt

import (
	"errors"
	"time"
)

// The reasons why no attempt may follow.
var (
	ErrNoAttempts = errors.New("no attempts left")
	ErrNoFailover = errors.New("too many members were unreachable")
)

// Failover is retrying after Unreachable. It has limits of its own.
const (
	// With 98 of every 100 members dead, this many tries find a live one 199 times in 200.
	maxFailovers = 256
	// After this many, members whose last attempt was unreachable are skipped, so
	// during a total outage each request makes few dials.
	failoversToKnownDead = 16

	// Failover may last as long as this many of its slowest attempts, which is about
	// ten dial timeouts, within the two bounds below. With half of the members
	// timing out, that fails one request in 1,000.
	failoverTimeouts                       = 10
	leastFailoverTime, longestFailoverTime = time.Second, 10 * time.Second
)

// A History is an attempt that was retried, with those before it. It is immutable.
type History struct {
	id      string
	arrived bool // it was not Unreachable
	later   bool // it is a duplicate of the attempt that has this history
	paused  bool // the work has tried every member, and waited for one to come back
	counted int  // attempts that arrived, up to and including this one
	depth   int  // how many are earlier
	earlier *History

	// Of the unreachable attempts, up to and including this one.
	failoverTime, slowestFailover time.Duration
}

// Then returns the history with one more attempt. p may be nil.
func (p *History) Then(id string, arrived bool, took time.Duration) *History {
	var next History
	if p != nil {
		next = *p
		next.depth++
	}
	next.id, next.arrived, next.later, next.earlier = id, arrived, false, p
	if arrived {
		next.counted++
	} else {
		next.failoverTime += took
		next.slowestFailover = max(next.slowestFailover, took)
	}
	return &next
}

// Beside returns the history with a duplicate that has just begun. p may be nil.
func (p *History) Beside(id string) *History {
	next := p.Then(id, true, 0)
	next.later = true
	return next
}

// AfterPause returns the history of work that starts again, with every member untried.
func AfterPause() *History { return &History{paused: true} }

// Paused reports whether the work has done so. p may be nil.
func (p *History) Paused() bool { return p != nil && p.paused }

// ReachedNone reports whether every attempt was Unreachable.
func (p *History) ReachedNone() bool { return p.counted == 0 }

// Arrived reports whether the latest attempt reached its member. p may be nil.
func (p *History) Arrived() bool { return p != nil && p.arrived }

func (p *History) failovers() int { return p.depth + 1 - p.counted }

// Exhausted returns the reason why no attempt may follow this one, or nil.
func (p *History) Exhausted(maxAttempts int) error {
	timeLimit := min(max(failoverTimeouts*p.slowestFailover, leastFailoverTime), longestFailoverTime)
	switch {
	case p.arrived && p.counted >= maxAttempts:
		return ErrNoAttempts
	case p.arrived, p.failovers() < maxAttempts: // however long a dial takes, it gets as many tries as other work
		return nil
	case p.failovers() >= maxFailovers, p.failoverTime >= timeLimit:
		return ErrNoFailover
	default:
		return nil
	}
}

// SkipsUnreachable reports whether members that are known to be unreachable get no more tries. p may be nil.
func (p *History) SkipsUnreachable() bool {
	return p != nil && p.failovers() >= failoversToKnownDead
}

// Includes reports whether a member has been tried. p may be nil.
func (p *History) Includes(id string) bool {
	for p != nil && p.id != id {
		p = p.earlier
	}
	return p != nil
}

// AsSet returns the members tried, or nil if they are few enough to walk.
func (p *History) AsSet() map[string]bool {
	if p == nil || p.depth < 16 {
		return nil
	}
	set := make(map[string]bool, p.depth)
	for ; p != nil; p = p.earlier {
		set[p.id] = true
	}
	return set
}
