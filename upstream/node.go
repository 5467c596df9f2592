package upstream

import (
	"context"
	"time"

	"github.com/rota/rota/upstream/internal/member"
)

// A Node is a member as its group sees it. It lasts from the update that adds
// its ID to the one that removes it or changes its Instance. Its methods are safe
// for concurrent use.
type Node[T any] struct{ node *member.Node }

// ID returns the member's ID.
func (n *Node[T]) ID() string { return n.node.ID }

// Value returns the member's value as of the latest update.
func (n *Node[T]) Value() T { return memberOf[T](n.node.Listing()).Value }

// Weight returns the member's weight, which is at least 1.
func (n *Node[T]) Weight() int { return n.node.Weight() }

// InFlight returns the member's load: the number of its open leases.
func (n *Node[T]) InFlight() int { return n.node.Meter.InFlight() }

// MaxInFlight returns the member's own limit, or else its group's. 0 is no limit.
func (n *Node[T]) MaxInFlight() int { return n.node.Room.Max() }

// Latency returns a moving average of the member's time to answer, or 0 if it
// has not answered yet.
func (n *Node[T]) Latency() time.Duration { return n.node.Meter.Latency() }

// Context ends when the member is removed or its group is closed. Use it to
// release what you keep for the member; some leases may still be open then.
func (n *Node[T]) Context() context.Context { return n.node.Context() }
