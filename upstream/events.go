package upstream

import (
	"context"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/member"
)

// An Event is a change of a member's state. A member that is added comes from
// [Removed]; the members given to [New] make no event. A member that is [Down] also has one
// when the cause changes.
type Event struct {
	ID       string
	From, To State
	Reason   string // for people; the wording may change

	// These are as in [Stats], at the time of the change.
	Name        string
	LastError   string
	LastErrorAt time.Time
}

// An eventQueue passes events to Config.OnEvent, so that a slow callback delays
// no request.
type eventQueue struct {
	wake, ended chan struct{} // nil if nobody listens

	mu      sync.Mutex
	pending []Event // guarded by mu
}

func (q *eventQueue) add(n *member.Node, from, to health.State, reason string) {
	if q.wake == nil {
		return
	}
	event := Event{ID: n.ID, From: State(from), To: State(to), Reason: redact.Text(reason), Name: n.Listing().Name}
	event.LastError, event.LastErrorAt = n.LastError()
	q.mu.Lock()
	q.pending = append(q.pending, event)
	q.mu.Unlock()
	pause.Wake(q.wake)
}

func (q *eventQueue) start(ctx context.Context, onEvent func(Event)) {
	q.wake, q.ended = make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(q.ended)
		q.deliver(ctx, onEvent)
	}()
}

// lastEventsWait is ample for a listener that logs. The wait has a limit because the listener
// may be stuck, or may itself be the one that waits.
const lastEventsWait = time.Second

func (q *eventQueue) wait() {
	if q.ended != nil {
		select {
		case <-q.ended:
		case <-time.After(lastEventsWait):
		}
	}
}

// deliver runs until ctx has ended and the last event is delivered.
func (q *eventQueue) deliver(ctx context.Context, onEvent func(Event)) {
	for open := true; open; {
		select {
		case <-q.wake:
		case <-ctx.Done():
			open = false
		}
		q.mu.Lock()
		events := q.pending
		q.pending = nil
		q.mu.Unlock()
		for _, event := range events {
			onEvent(event)
		}
	}
}
