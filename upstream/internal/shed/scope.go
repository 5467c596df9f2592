package shed

import (
	"iter"
	"time"

	"github.com/rota/rota/upstream/internal/load"
)

// A scope says which members an overload is about. That may be only some, as when one session
// floods its own. The others are spared: the limit neither counts nor refuses their work.
//
// A member is spared if it has few of the losses, and has shown no queue. Losses alone do not
// tell, since the longest of many queues has most of them.
type scope struct {
	members      map[*load.Meter]*signs
	sum, squares int    // of the members' losses
	queued       int    // members
	latest       *signs // of the member that showed the latest loss or queue
	prunedAt     time.Duration
}

// signs are what one member has shown of the overload.
type signs struct {
	losses  int
	queued  bool
	shownAt time.Duration // the latest of either

	latency, gap time.Duration // of and between recent answers
	answeredAt   time.Duration
}

const (
	// Under an even overload, a member has less than a fifth of the usual losses, less one, by chance
	// at most one time in fifty.
	sparedBelow = 5
	// A flood can move on, as a session does. So a member's signs are forgotten when they are old, and
	// it has this many times less work than one that still shows some. Age alone is not enough,
	// since one of many queues can stay short for long.
	forgottenBelow = 4
)

func (s *scope) of(m *load.Meter) *signs {
	if s.members == nil {
		s.members = map[*load.Meter]*signs{}
	}
	if s.members[m] == nil {
		s.members[m] = new(signs)
	}
	return s.members[m]
}

func (s *scope) lost(m *load.Meter, now time.Duration) {
	of := s.of(m)
	s.sum, s.squares = s.sum+1, s.squares+2*of.losses+1
	of.losses, of.shownAt, s.latest = of.losses+1, now, of
}

// answered averages the latency over four answers. Two that are nearly too late then show a queue,
// and the long tail of quick work does not.
func (s *scope) answered(m *load.Meter, took time.Duration, l *limit, r reading) {
	of, slow := s.of(m), l.slowFrom(r.usual)
	of.latency += (min(took, 3*slow) - of.latency) / 4
	of.gap += (min(r.now-of.answeredAt, l.timeout) - of.gap) / 16
	switch of.answeredAt = r.now; {
	case of.latency > slow:
		if !of.queued {
			s.queued++
		}
		of.queued, of.shownAt, s.latest = true, r.now, of
	case s.latest != nil && l.since(of.shownAt, s.latest.shownAt) > memory && s.latest.queued && of.gap > forgottenBelow*s.latest.gap:
		s.forget(of)
	}
}

func (s *scope) forget(of *signs) {
	if of.queued {
		s.queued--
	}
	s.sum, s.squares = s.sum-of.losses, s.squares-of.losses*of.losses
	of.queued, of.losses = false, 0
}

// prune drops the members that have left the group, or their queues would count as those of the rest.
func (s *scope) prune(listed iter.Seq[*load.Meter], now time.Duration) {
	kept := make(map[*load.Meter]*signs, len(s.members))
	for m := range listed {
		if of := s.members[m]; of != nil {
			kept[m] = of
		}
	}
	for m, of := range s.members {
		if kept[m] == nil {
			s.forget(of)
		}
	}
	s.members, s.prunedAt = kept, now
}

// spares compares a member with the one on which the average loss happened.
func (s *scope) spares(m *load.Meter) bool {
	var of signs
	if known := s.members[m]; known != nil {
		of = *known
	}
	return s.sum > 0 && !of.queued && sparedBelow*(of.losses+1) <= s.squares/s.sum
}

// maySpare is false if none of so many members is spared.
func (s *scope) maySpare(members int) bool { return s.queued < members && s.spares(nil) }
