package upstream

import (
	"fmt"

	"github.com/rota/rota/internal/pause"
)

// A State says whether a member gets work.
type State int

// The states. Ejected and Down members get work only when no other is left.
const (
	Removed  State = iota // not a member
	Healthy               // in rotation
	Probing               // back from ejection: one attempt at a time until one succeeds
	Ejected               // out for a while, because of how its attempts ended
	Down                  // out until its checks pass
	Draining              // finishes its work and takes no more
)

// String returns the state's name in lower case.
func (s State) String() string {
	names := [...]string{"removed", "healthy", "probing", "ejected", "down", "draining"}
	if s < 0 || int(s) >= len(names) {
		return fmt.Sprintf("State(%d)", int(s))
	}
	return names[s]
}

// MarshalText returns the state's name, so that logs and JSON show it.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's name.
func (s *State) UnmarshalText(text []byte) error {
	for state := Removed; state <= Draining; state++ {
		if state.String() == string(text) {
			*s = state
			return nil
		}
	}
	return fmt.Errorf("upstream: unknown state %.40q", text)
}

func (s State) fit() bool     { return s == Healthy || s == Probing }
func (s State) leaving() bool { return s == Draining || s == Removed }

// A status is one spell in a state. It is immutable, and a lease keeps the one
// that it began in, so that an old failure is not held against a new spell.
type status struct {
	state  State
	reason string
	silent bool // ejected for silence
}

// An Event is a change of a member's state. A member that is added comes from
// [Removed]; the members given to [New] make no event.
type Event struct {
	ID       string
	From, To State
	Reason   string // for people; the wording may change
}

// settle publishes the state that follows from what is known of n. The caller
// holds g.mu.
func (g *Group[T]) settle(n *Node[T], reason string) {
	next := status{state: Healthy, reason: reason}
	switch {
	case n.removed:
		next.state = Removed
	case n.draining:
		next.state = Draining
	case n.downBecause != "":
		next = status{state: Down, reason: n.downBecause}
	case n.ejection.cause != none:
		next = status{Ejected, n.ejection.reason, n.ejection.cause == silent}
	case n.probing:
		next.state = Probing
	}
	old := n.status.Load()
	if next.state == old.state {
		return
	}
	n.status.Store(&next)
	if next.state.fit() != old.state.fit() {
		g.stale.Store(true)
	}
	if g.cfg.OnEvent != nil && g.started {
		g.events = append(g.events, Event{n.id, old.state, next.state, next.reason})
		pause.Wake(g.announce)
	}
	pause.Wake(g.wake)
}

// deliverEvents runs until the group is closed and its last event delivered.
func (g *Group[T]) deliverEvents() {
	for open := true; open; {
		select {
		case <-g.announce:
		case <-g.ctx.Done():
			open = false
		}
		g.mu.Lock()
		events := g.events
		g.events = nil
		g.mu.Unlock()
		for _, event := range events {
			g.cfg.OnEvent(event)
		}
	}
}
