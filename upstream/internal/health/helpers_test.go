package health

import (
	"time"
)

const ms = time.Millisecond

// A subject is a member with the load and status that a group would keep for it.
type subject struct {
	*Member
	successes int64
	others    int // attempts in flight, beside the one being reported
	status    Status
}

func (s *subject) Answers() int64 { return s.successes }
func (s *subject) InFlight() int  { return s.others + 1 }

// A rig is a tracker with no jitter, and a clock that the test moves.
type rig struct {
	Tracker
	now      time.Duration
	subjects []*subject
}

func newRig(members int, cfg Config) (*rig, []*subject) {
	cfg.Base, cfg.Max, cfg.Fall, cfg.Rise = 5*time.Second, 300*time.Second, 1, 1
	cfg.Random = func() float64 { return 0 }
	r := &rig{Tracker: New(cfg, func(_, _ *Member) []*Member { return nil }), now: time.Second}
	for range members {
		s := new(subject)
		s.Member = r.Add(s, false)
		r.subjects = append(r.subjects, s)
	}
	r.publish()
	return r, r.subjects
}

func (r *rig) publish() {
	for _, transition := range r.Transitions() {
		for _, s := range r.subjects {
			if s.Member == transition.Member {
				s.status = transition.To
			}
		}
	}
}

func (r *rig) fail(s *subject, f Failure) {
	defer r.publish()
	status := s.status
	f.StatusAtStart, f.UsualLatency = &status, 100*ms
	r.Failed(s.Member, f, r.now)
}

func (r *rig) succeed(subjects ...*subject) {
	for _, s := range subjects {
		if status := s.status; status.State != Healthy {
			r.Succeeded(s.Member, &status, r.now)
			r.publish()
		}
		s.successes++
	}
}

// failUntilOut takes turns between a failure of s and a success of each peer. It
// returns how many failures ejected s, or 0 if 200 did not.
func (r *rig) failUntilOut(s *subject, f Failure, peers ...*subject) int {
	for n := 1; n <= 200; n++ {
		if r.fail(s, f); s.status.State == Ejected {
			return n
		}
		r.succeed(peers...)
	}
	return 0
}

// pass moves the clock, and returns the time left until the next ejection ends.
func (r *rig) pass(d time.Duration) time.Duration {
	defer r.publish()
	r.now += d
	return max(r.Advance(r.now)-r.now, 0)
}
