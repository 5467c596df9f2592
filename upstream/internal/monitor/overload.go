package monitor

import (
	"time"

	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/load"
)

// An overloadWatch looks, while members are ejected, for overload that fails nothing:
// members that are all full, or that queue their work and so answer ever later.
type overloadWatch struct {
	limit      load.Stamp // a longer wait is a sign of overload; 0 while nobody is ejected
	reportedAt load.Stamp
}

// update sets the limit from the latency before the first ejection. A queue that
// grows passes any limit, so this one stays well clear of ordinary noise.
func (s *overloadWatch) update(anyEjected bool, latency time.Duration) {
	switch watching := s.watching(); {
	case anyEjected && !watching:
		s.limit.Set(3*latency + 50*time.Millisecond)
	case !anyEjected && watching:
		s.limit.Set(0)
	}
}

func (s *overloadWatch) watching() bool { return s.limit.Get() != 0 }

func (s *overloadWatch) exceeds(wait time.Duration) bool { return s.watching() && wait > s.limit.Get() }

func (s *overloadWatch) reportDue(now time.Duration) bool {
	last := s.reportedAt.Get()
	return now-last >= health.OverloadInterval && s.reportedAt.CompareAndSwap(last, now)
}

// Overloaded records a sign of overload, such as a request that found every member full.
func (m *Monitor) Overloaded() {
	if m.overload.watching() && m.overload.reportDue(m.Clock.Now()) {
		m.report(m.tracker.Overloaded)
	}
}
