package upstream

import (
	"sync"
	"time"

	"github.com/rota/rota/upstream/internal/member"
)

// ListStats say how current a group's list of members is. An old list need not be stale,
// since a feed sends a list only when it changes.
type ListStats struct {
	// UpdatedAt is when the group last accepted a list. It is zero if [New] was given no
	// members, and there has been no [Group.Update] since.
	UpdatedAt time.Time

	StaleSince time.Time // when the list's source began to fail; zero while it works
	Error      string    // the latest failure since then, in the form of [Stats.LastError]
}

type listRecord struct {
	mu    sync.Mutex
	stats ListStats // guarded by mu
}

func (l *listRecord) setUpdatedAt(t time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.UpdatedAt = t
}

// SetListError says why the list cannot be kept current, or with nil that it can be again.
// It changes only [Group.ListStats]. Packages discovery and rotagrpc call it for you.
func (g *Group[T]) SetListError(err error) {
	l := &g.list
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.stats = ListStats{UpdatedAt: l.stats.UpdatedAt}
		return
	}
	if l.stats.Error = member.ErrorText(err); l.stats.StaleSince.IsZero() {
		l.stats.StaleSince = time.Now()
	}
}

// ListStats returns the figures of the list.
func (g *Group[T]) ListStats() ListStats {
	g.list.mu.Lock()
	defer g.list.mu.Unlock()
	return g.list.stats
}
