package upstream

import (
	"time"

	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/load"
)

// A strainWatch looks, while members are ejected, for overload that fails nothing:
// members that are all full, or that queue their work and so answer ever later.
type strainWatch struct {
	limit      load.Stamp // a longer wait is a sign of strain; 0 while nobody is ejected
	reportedAt load.Stamp
}

// update sets the limit from the latency before the first ejection. A queue that
// grows passes any limit, so this one stays well clear of ordinary noise.
func (s *strainWatch) update(anyEjected bool, latency time.Duration) {
	switch watching := s.watching(); {
	case anyEjected && !watching:
		s.limit.Set(3*latency + 50*time.Millisecond)
	case !anyEjected && watching:
		s.limit.Set(0)
	}
}

func (s *strainWatch) watching() bool { return s.limit.Get() != 0 }

func (s *strainWatch) exceeds(wait time.Duration) bool { return s.watching() && wait > s.limit.Get() }

func (s *strainWatch) reportDue(now time.Duration) bool {
	last := s.reportedAt.Get()
	return now-last >= health.OverloadInterval && s.reportedAt.CompareAndSwap(last, now)
}

func (g *Group[T]) recordStrain() {
	if g.strain.watching() && g.strain.reportDue(g.clock.Now()) {
		g.report((*health.Tracker).Overloaded)
	}
}
