package attempt

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/upstream/internal/load"
)

// A Class is the work that is limited to one set of members. Its peers never get that work, so a
// member that fails all of it cannot be compared with them. If it serves other work meanwhile,
// the class is at fault, or asks for something that the member lacks. The zero Class is ready to use.
type Class struct {
	anyFailing atomic.Bool
	mu         sync.Mutex
	failing    map[*load.Meter]*failingSince // by member; guarded by mu
}

type failingSince struct {
	answers    int64         // the member's, at the latest failure
	answeredAt time.Duration // when they were last seen to have risen; 0 if never
}

// An answer to other work vouches for a member for this long, which is a first ejection's time.
const otherWorkCounts = 5 * time.Second

// Failed records a failure, and reports whether the member is failing only this class.
func (c *Class) Failed(m *load.Meter, now time.Duration) (classAtFault bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, answers := c.failing[m], m.Answers()
	if f == nil {
		if c.failing == nil {
			c.failing = map[*load.Meter]*failingSince{}
		}
		c.failing[m] = &failingSince{answers: answers}
		c.anyFailing.Store(true)
		return false
	}
	if answers > f.answers {
		f.answers, f.answeredAt = answers, now
	}
	return f.answeredAt != 0 && now-f.answeredAt < otherWorkCounts
}

// Answered records that the member can do this class's work. c may be nil.
func (c *Class) Answered(m *load.Meter) {
	if c != nil && c.anyFailing.Load() {
		c.forget(m)
	}
}

func (c *Class) forget(m *load.Meter) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.failing, m)
	c.anyFailing.Store(len(c.failing) > 0)
}
