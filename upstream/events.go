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
	mu          sync.Mutex // guards the rest
	listener    func(Event)
	pending     []func()      // each gives an event to the listener of its time
	wake, ended chan struct{} // nil until there has been a listener
}

// setListener takes nil for none.
func (q *eventQueue) setListener(ctx context.Context, listener func(Event)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.listener = listener; listener != nil && q.wake == nil {
		q.wake, q.ended = make(chan struct{}, 1), make(chan struct{})
		go q.deliver(ctx)
	}
}

func (q *eventQueue) add(n *member.Node, from, to health.State, reason string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if listener := q.listener; listener != nil {
		event := Event{ID: n.ID, From: State(from), To: State(to), Reason: redact.Text(reason), Name: n.Listing().Name}
		event.LastError, event.LastErrorAt = n.LastError()
		q.pending = append(q.pending, func() { listener(event) })
		pause.Wake(q.wake)
	}
}

// deliver runs until ctx has ended and the last event is delivered.
func (q *eventQueue) deliver(ctx context.Context) {
	defer close(q.ended)
	for open := true; open; {
		select {
		case <-q.wake:
		case <-ctx.Done():
			open = false
		}
		q.mu.Lock()
		deliveries := q.pending
		q.pending = nil
		q.mu.Unlock()
		for _, deliver := range deliveries {
			deliver()
		}
	}
}

// lastEventsWait is ample for a listener that logs. The wait has a limit because the listener
// may be stuck, or may itself be the one that waits.
const lastEventsWait = time.Second

// wait is for a group that is closed, and so gets no other listener.
func (q *eventQueue) wait() {
	if q.ended != nil {
		select {
		case <-q.ended:
		case <-time.After(lastEventsWait):
		}
	}
}
