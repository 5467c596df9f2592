package admission

import (
	"math/rand/v2"
	"time"
)

// While its peers are full, a member that fails at once is the only one with room. It would
// fail every waiting request before the peers had finished enough work for a comparison.
// So it rests: it gets no work for a moment, and then room for one more attempt for as long again.

const (
	failuresBeforeRest = 5 // in a row
	// Each rest is restGrowth times as long as the one before.
	firstRest, longestRest = 10 * time.Millisecond, time.Second
	restGrowth             = 4
	// After rests that proved wrong, there are none for this long.
	pauseAfterWrongRests = time.Minute
	// A peer is trusted when it has had this many answers since its last failure.
	// A client with enough bad requests to cause a run leaves no peer trusted.
	trustedAfter = 16
	// This keeps the cost of a failure the same in a group of any size.
	peersAsked = 16
)

// A Failure is an attempt that did not get its work done.
type Failure struct {
	LeasedAt  time.Duration
	Responded bool // it had begun to answer
	Repeat    bool // its key has failed before, so it says nothing new
}

// rest decides when a member rests.
type rest struct {
	run         int   // failures in a row
	runAnswers  int64 // the member's answers when that run began
	trustedAt   int64 // the number of answers from which it is a trusted peer
	noRestUntil time.Duration
	series      restSeries
	timer       *time.Timer
}

// A restSeries is the rests that a member has had since it began to fail. It is zero before the first.
type restSeries struct {
	since, until    time.Duration // the start of the first, and the end of the last
	last            time.Duration
	lostAtFirst     uint64
	failedAgain     bool          // since the last began
	responses       int           // of new work, less those that then failed
	respondingSince time.Duration // when responses last rose from 0
}

// isNew reports whether an attempt began after the first rest did. The success of older
// work does not show that the member works now.
func (s *restSeries) isNew(leasedAt time.Duration) bool { return s.last != 0 && leasedAt > s.since }

// streamsWork reports whether the new streams that are open show that the member works.
// If it is streams that fail, the open ones may be about to fail too, until they have lasted a while.
func (s *restSeries) streamsWork(f Failure, now time.Duration) bool {
	return s.responses > 0 && (!f.Responded || now-s.respondingSince >= longestRest)
}

// failed reports whether a rest is due. lost is how many requests have so far got no
// lease for lack of room, and waiting how many may still get one.
func (r *rest) failed(f Failure, answers int64, lost uint64, waiting int, now time.Duration) bool {
	s := &r.series
	if !f.Repeat {
		if r.run == 0 || answers > r.runAnswers {
			r.run, r.runAnswers = 0, answers
		}
		r.run++
		r.trustedAt, s.failedAgain = answers+trustedAfter, true
	}
	if f.Responded && s.isNew(f.LeasedAt) {
		s.responses--
	}
	// Rests do harm if the member works, or if the requests that wait are lost anyway.
	if s.last != 0 && (s.streamsWork(f, now) || lost-s.lostAtFirst > uint64(waiting/4)) {
		r.stop()
	}
	failing := s.failedAgain && (s.last != 0 || r.run >= failuresBeforeRest && answers <= r.runAnswers)
	return failing && now >= max(s.until, r.noRestUntil)
}

// begin returns the length of the next rest.
func (r *rest) begin(lost uint64, now time.Duration) time.Duration {
	s := &r.series
	if s.last == 0 {
		s.since, s.lostAtFirst = now, lost
	}
	s.last = min(max(firstRest, restGrowth*s.last), longestRest)
	s.until, s.failedAgain = now+s.last, false
	return s.last
}

func (r *rest) stop() {
	if r.series.last != 0 {
		r.noRestUntil, r.series = r.series.until+pauseAfterWrongRests, restSeries{}
	}
}

func (r *rest) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
	}
}

// Failed records a failure of a healthy member, and makes it rest if that is due.
func (g *Gate[M]) Failed(r *Room[M], f Failure, now time.Duration) {
	if !g.Limited() {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	lost := g.lost.Load()
	if !r.rest.failed(f, r.Meter.Answers(), lost, g.Waiting(), now) || r.Max() == 0 || !g.fullPeersAreTrusted(r) {
		return
	}
	length := r.rest.begin(lost, now)
	r.rested.Store(true)
	g.limitFor(r, 0, length, func() {
		g.limitFor(r, min(r.Meter.InFlight()+1, r.Max()), length, func() { g.setLimit(r, nil) })
	})
}

// limitFor lowers a limit, and after a time calls next, unless another limit has replaced
// it. Both run under g.mu.
func (g *Gate[M]) limitFor(r *Room[M], leases int, length time.Duration, next func()) {
	if r.rest.stopTimer(); g.closed.Load() || r.retired.Load() {
		return
	}
	l := &limit{leases, "resting after failures while its peers are full"}
	g.setLimit(r, l)
	r.rest.timer = time.AfterFunc(length, func() {
		g.mu.Lock()
		defer g.unlockAndServe()
		if r.lowered.Load() == l {
			next()
		}
	})
}

// fullPeersAreTrusted is false if no peer is full.
func (g *Gate[M]) fullPeersAreTrusted(r *Room[M]) (trusted bool) {
	rooms := *g.rooms.Load()
	for i, start := 0, rand.IntN(len(rooms)+1); i < min(len(rooms), peersAsked+1); i++ {
		if p := rooms[(start+i)%len(rooms)]; p != r && p.Max() > 0 && p.Meter.InFlight() >= p.Max() && g.cfg.Healthy(p.Member) {
			if trusted = p.Meter.Answers() >= p.rest.trustedAt; !trusted {
				break
			}
		}
	}
	return trusted
}

// Rested reports whether the member's answers must be passed to Responded and Succeeded.
func (r *Room[M]) Rested() bool { return r.rested.Load() }

// Responded records that an attempt has begun to answer.
func (g *Gate[M]) Responded(r *Room[M], leasedAt, now time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if s := &r.rest.series; s.isNew(leasedAt) {
		if s.responses++; s.responses == 1 {
			s.respondingSince = now
		}
	}
}

// Succeeded ends the rests, if the attempt was new work.
func (g *Gate[M]) Succeeded(r *Room[M], leasedAt time.Duration) {
	g.mu.Lock()
	defer g.unlockAndServe()
	if r.rest.series.isNew(leasedAt) {
		r.rest.stop()
	}
	if r.rest.series.last == 0 {
		r.rested.Store(false)
		g.setLimit(r, nil)
	}
}

// Restart forgets the failures of a member that has been out of rotation.
func (g *Gate[M]) Restart(r *Room[M]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r.rest.run, r.rest.series = 0, restSeries{}
}
