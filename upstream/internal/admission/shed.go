package admission

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/upstream/internal/load"
)

// A Shedder runs a limit for a group. While no attempt is being abandoned it takes no lock,
// and writes to nothing that all members share: it adds up their loads now and then.
type Shedder struct {
	clock     *load.Clock
	latency   *load.GroupLatency
	countOpen func() int

	enabled, alert, limiting               atomic.Bool // written under mu
	refusals                               atomic.Uint64
	countedAt                              load.Stamp
	open                                   atomic.Int64  // kept up between counts only while alert
	normal                                 atomic.Uint64 // a float64
	normalCovers, normalLatency, learnedAt load.Stamp

	mu    sync.Mutex
	limit shedLimit // guarded by mu
}

const (
	countInterval = 50 * time.Millisecond
	// The normal load is an average over this time, with the limit off.
	normalPeriod = 30 * time.Second
	// Once it covers this much, it rises only slowly: the start of an overload is not normal.
	normalSettled = 2 * time.Second
)

// NewShedder returns a shedder for the gate's group. It is off until SetEnabled.
func (g *Gate[M]) NewShedder() *Shedder {
	return &Shedder{clock: g.cfg.Clock, latency: g.cfg.Latency, countOpen: func() (open int) {
		for _, r := range *g.rooms.Load() {
			open += r.Meter.Waiting()
		}
		return open
	}}
}

// SetEnabled turns shedding on or off. Turning it off forgets the limit.
func (s *Shedder) SetEnabled(enabled bool) {
	s.mu.Lock()
	defer s.unlock()
	if s.enabled.Store(enabled); !enabled {
		s.limit = shedLimit{}
	}
}

// Enabled reports whether Answered and Abandoned should be called.
func (s *Shedder) Enabled() bool { return s.enabled.Load() }

// Limiting reports whether Admits may refuse.
func (s *Shedder) Limiting() bool { return s.limiting.Load() }

// Alert reports whether Opened and Answered have anything to do with the limit.
func (s *Shedder) Alert() bool { return s.alert.Load() }

// Admits reports whether new work may start. Only a refusal of a first attempt is counted.
func (s *Shedder) Admits(first bool) bool {
	s.mu.Lock()
	defer s.unlock()
	now := s.clock.Now()
	s.recount(now)
	admits := s.limit.admits(int(s.open.Load()), s.normalLoad(), now)
	if !admits && first {
		s.refusals.Add(1)
	}
	return admits
}

func (s *Shedder) unlock() {
	s.alert.Store(!s.limit.idle())
	s.limiting.Store(s.limit.attempts > 0)
	s.mu.Unlock()
}

// Opened records that attempts have begun to wait for an answer, or with a negative
// number that they have stopped.
func (s *Shedder) Opened(attempts int64) {
	if s.alert.Load() {
		s.open.Add(attempts)
	}
}

// Answered must come before the answer is added to the group's latency. now is 0 for an
// answer that is not timed.
func (s *Shedder) Answered(sentAt, now time.Duration) {
	if s.alert.Load() {
		s.mu.Lock()
		s.limit.answered(s.read(sentAt))
		s.unlock()
	}
	if now != 0 && !s.limiting.Load() {
		s.learnNormal(now)
	}
}

// Abandoned records an attempt whose caller gave up.
func (s *Shedder) Abandoned(sentAt time.Duration) {
	s.mu.Lock()
	defer s.unlock()
	if s.enabled.Load() && s.limit.abandoned(s.read(sentAt)) {
		s.normal.Store(math.Float64bits(max(s.normalLoad()-1.0/8, 0)))
	}
}

func (s *Shedder) read(sentAt time.Duration) reading {
	r := reading{usual: s.latency.Average(), answeredAt: s.latency.LastAnswerAt(), normal: s.normalLoad(), now: s.clock.Now()}
	if s.normalCovers.Get() > 2*normalSettled {
		r.calm = s.normalLatency.Get()
	}
	r.took = r.now - sentAt
	s.recount(r.now)
	r.open = int(s.open.Load())
	return r
}

// recount corrects the drift that races cause.
func (s *Shedder) recount(now time.Duration) {
	if last := s.countedAt.Get(); now-last >= countInterval && s.countedAt.CompareAndSwap(last, now) {
		s.open.Store(int64(s.countOpen()))
	}
}

func (s *Shedder) normalLoad() float64 { return math.Float64frombits(s.normal.Load()) }

func (s *Shedder) learnNormal(now time.Duration) {
	last := s.learnedAt.Get()
	if now-last < countInterval || !s.learnedAt.CompareAndSwap(last, now) || last == 0 {
		return
	}
	gap, normal, others := min(now-last, time.Second), s.normalLoad(), float64(max(s.countOpen()-1, 0))
	covers := min(s.normalCovers.Get()+gap, normalPeriod)
	calm, latency := s.normalLatency.Get(), s.latency.Average()
	if s.normalCovers.Set(covers); covers > normalSettled {
		others, latency = min(others, 2*normal+1), min(latency, 2*calm+time.Millisecond)
	}
	s.normalLatency.Set(calm + time.Duration(float64(latency-calm)*float64(gap)/float64(covers)))
	s.normal.Store(math.Float64bits(normal + (others-normal)*float64(gap)/float64(covers)))
}

// Stats returns how many requests were refused, and whether the limit is on.
func (s *Shedder) Stats() (refusals uint64, on bool) {
	s.mu.Lock()
	defer s.unlock()
	return s.refusals.Load(), s.limit.on(s.clock.Now())
}
