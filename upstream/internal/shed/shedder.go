// Package shed refuses some of a group's work while its members are overloaded, so that the rest is
// answered in time. Times are those of a [load.Clock].
package shed

import (
	"iter"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/cacheline"
	"github.com/rota/rota/upstream/internal/load"
)

// Totals returns the group's attempts that wait for an answer, and its answers so far.
type Totals func() (waiting int, answers int64)

// A Shedder is safe for concurrent use. Until answers are slow and attempts are lost, an attempt
// that is answered takes no lock: the shedder learns from the answers that are timed anyway.
type Shedder struct {
	clock  *load.Clock
	totals Totals

	// These are written under mu.
	enabled, alert, limiting atomic.Bool
	quick                    load.Stamp   // an answer within this time needed no worker
	round                    atomic.Int64 // how many answers the usual concurrency gives

	_                    cacheline.Pad
	latency, learnedAt   load.Stamp
	timed, timedNotQuick atomic.Int64 // answers, since learnedAt
	refusals             atomic.Uint64

	mu          sync.Mutex // guards the rest
	limit       limit
	usual       usual
	open        openAttempts
	scope       scope
	levels      levels
	answers     int64 // the group's, at learnedAt
	usualLosses int   // since then, of those that were no sign of overload
}

// A Ticket is an attempt's place under the limit. The zero Ticket is none.
type Ticket struct{ period uint32 }

// New returns a shedder that is off until SetEnabled.
func New(clock *load.Clock, totals Totals) *Shedder { return &Shedder{clock: clock, totals: totals} }

// SetEnabled turns shedding on or off. Turning it off ends the limit.
func (s *Shedder) SetEnabled(enabled bool) {
	s.mu.Lock()
	defer s.unlock()
	if s.enabled.Swap(enabled) != enabled {
		s.limit, s.usual, s.usualLosses = limit{}, usual{}, 0
		s.learnedAt.Set(s.clock.Now())
		_, s.answers = s.totals()
	}
}

// Enabled reports whether Answered and Lost should be called.
func (s *Shedder) Enabled() bool { return s.enabled.Load() }

// Alert reports whether Sent should be called, and every answer be timed.
func (s *Shedder) Alert() bool { return s.alert.Load() }

// Limiting reports whether Admits may refuse.
func (s *Shedder) Limiting() bool { return s.limiting.Load() }

func (s *Shedder) unlock() {
	if s.limit.idle() {
		s.scope, s.levels = scope{}, levels{}
	}
	s.alert.Store(!s.limit.idle())
	s.limiting.Store(s.limit.on)
	s.mu.Unlock()
}

// Admits reports whether new work may start on a member that is not spared.
func (s *Shedder) Admits(criticality int) bool {
	s.mu.Lock()
	defer s.unlock()
	now, l := s.clock.Now(), &s.limit
	if !l.update(now) {
		return true
	}
	s.levels.fade(l.timeout, now)
	i := s.levels.find(criticality)
	s.levels.all[i].arrivals++
	if s.passes(i, now) || l.hasRoom(s.open.count(l.timeout, now), s.usual) && !s.levels.yields(i, now-l.timeout/2) {
		return true
	}
	l.refusedAt, s.levels.all[i].refusedAt = now, now
	return false
}

// passes needs s.mu. Few attempts are answered while the backlog drains, and some gateways get
// little of the room after that. So the usual rate stands in, unless lasting losses disprove it.
func (s *Shedder) passes(level int, now time.Duration) bool {
	answers, l := s.levels.answers, &s.limit
	if !l.held && l.since(l.startedAt, l.losingAt) < memory {
		answers = max(answers, 1+s.usual.rate*l.timeout.Seconds()*memory*-math.Expm1(-l.since(l.startedAt, now)/memory))
	}
	return s.levels.passes(level, answers)
}

// HasRoom reports whether an extra attempt, such as a hedge, may start.
func (s *Shedder) HasRoom() bool {
	s.mu.Lock()
	defer s.unlock()
	now := s.clock.Now()
	return !s.limit.update(now) || s.limit.hasRoom(s.open.count(s.limit.timeout, now), s.usual)
}

// Spares reports whether a member has no part in the overload, so that its work need not be admitted.
func (s *Shedder) Spares(m *load.Meter) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.scope.spares(m)
}

// MaySpare is false if Spares is false for all of a group's members.
func (s *Shedder) MaySpare(members int, meters iter.Seq[*load.Meter]) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := s.clock.Now(); s.limit.since(s.scope.prunedAt, now) >= 1 {
		s.scope.prune(meters, now)
	}
	return s.scope.maySpare(members)
}

// Refused counts work that was not admitted.
func (s *Shedder) Refused() { s.refusals.Add(1) }

// Sent gives an attempt its place.
func (s *Shedder) Sent(m *load.Meter, now time.Duration) Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.limit.idle() || s.scope.spares(m) {
		return Ticket{}
	}
	return Ticket{s.open.add(s.limit.timeout, now)}
}

// Release ends an attempt's wait for an answer, in whatever way.
func (s *Shedder) Release(t Ticket) {
	if t.period != 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.open.remove(t.period)
	}
}

// Answered records an answer that was timed.
func (s *Shedder) Answered(m *load.Meter, took, now time.Duration) {
	quick := took <= s.quick.Get()
	if s.timed.Add(1); !quick {
		s.timedNotQuick.Add(1)
	}
	if !s.alert.Load() {
		if !quick {
			s.average(took)
		}
		if now-s.learnedAt.Get() >= learnInterval && s.mu.TryLock() {
			defer s.mu.Unlock()
			s.learn(now)
		}
		return
	}
	s.mu.Lock()
	defer s.unlock()
	s.limit.expire(now)
	if s.learn(now); s.limit.idle() {
		return
	}
	if !quick {
		s.scope.answered(m, took, &s.limit, s.read(now))
	}
	if s.scope.spares(m) {
		return
	}
	if s.levels.answers++; !quick {
		s.average(took)
		s.limit.answered(took, s.read(now))
	}
}

// average keeps the mean over one round of answers, in which quick ones count less. When two calls
// race, one answer is lost.
func (s *Shedder) average(took time.Duration) {
	mean := s.latency.Get()
	weight := min(float64(took)/float64(mean), 1) / float64(4+s.round.Load())
	s.latency.Set(mean + time.Duration(float64(took-mean)*weight))
}

// Lost records an attempt that ended with no answer after it was sent: its caller gave up, or it failed.
func (s *Shedder) Lost(m *load.Meter, took, now time.Duration) {
	s.mu.Lock()
	defer s.unlock()
	if !s.enabled.Load() || took <= 0 || took < s.usual.latency { // no answer was due yet
		return
	}
	if s.limit.lost(took, s.read(now)) {
		s.scope.lost(m, now)
	} else {
		s.usualLosses++
	}
	s.learn(now)
}

// read needs s.mu.
func (s *Shedder) read(now time.Duration) reading {
	return reading{s.usual, s.latency.Get(), s.open.count(s.limit.timeout, now), len(s.levels.all) > 1 && s.passes(0, now), now}
}

// learnInterval keeps the cost of adding up all members small, in a group of any size.
const learnInterval = 50 * time.Millisecond

// learn needs s.mu. Losses among slow answers are not part of the usual rate. So that falls if they
// last, and an overload that came gradually is seen too.
func (s *Shedder) learn(now time.Duration) {
	gap := now - s.learnedAt.Get()
	if gap < learnInterval {
		return
	}
	waiting, answers := s.totals()
	timed, notQuick := float64(s.timed.Swap(0)), float64(s.timedNotQuick.Swap(0))
	attempts := notQuick*max(float64(answers-s.answers)/max(timed, 1), 1) + float64(s.usualLosses)
	s.answers, s.usualLosses = answers, 0
	if s.learnedAt.Set(now); s.limit.since(s.limit.lastOnAt, now) > leastHistory {
		latency := s.latency.Get()
		s.usual.learn(gap, max(time.Second, s.limit.timeout, latency), attempts, float64(max(waiting-1, 0)), latency)
		s.quick.Set(s.usual.latency / 16)
		s.round.Store(int64(s.usual.open))
	}
}

// Stats returns how much work was refused, and whether the limit is on.
func (s *Shedder) Stats() (refusals uint64, on bool) {
	s.mu.Lock()
	defer s.unlock()
	return s.refusals.Load(), s.limit.update(s.clock.Now())
}
