package connpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/upstream"
)

// Config sets up a [Pool] of connections of type C to members with values of type T.
type Config[T, C any] struct {
	// Dial opens a connection, and Close closes one. Both are required. A dial
	// that its caller stops waiting for carries on, and its connection is kept.
	Dial  func(ctx context.Context, value T) (C, error)
	Close func(C) error

	// Ping tests an idle connection before it is lent. One that fails is closed
	// and another is taken; after a timeout, from another member. On Unix, the pool
	// needs no Ping to see that a server has closed a TCP, TLS or Unix connection,
	// if C is that connection or has a method NetConn that returns it.
	Ping func(ctx context.Context, conn C) error

	// TimeLoans says that each loan is one request and its answer. The time until
	// Done is then the member's latency, and a member that leaves its loans
	// unanswered is ejected. Group.Shed needs it too. Leave it off if connections are held for long.
	TimeLoans bool

	DialTimeout time.Duration // also for Ping; 0 means 3 s
	MaxIdle     time.Duration // how long a connection may go unused; 0 means 90 s
	MaxAge      time.Duration // after 80 to 100% of which it is not lent again; 0 means an hour

	// Group sets the policy and health. Its MaxInFlight is the most connections to
	// a member that has no MaxInFlight of its own, and here 0 means 16. Its Hedge is not used.
	Group upstream.Config[T]
}

// resolve fills in the defaults and checks the result.
func (c Config[T, C]) resolve() (Config[T, C], error) {
	if c.Dial == nil || c.Close == nil {
		return c, errors.New("connpool: Config needs both Dial and Close")
	}
	if min(c.DialTimeout, c.MaxIdle, c.MaxAge) < 0 {
		return c, fmt.Errorf("connpool: DialTimeout (%v), MaxIdle (%v) and MaxAge (%v) must be 0 or more", c.DialTimeout, c.MaxIdle, c.MaxAge)
	}
	c.DialTimeout = cmp.Or(c.DialTimeout, 3*time.Second)
	c.MaxIdle = cmp.Or(c.MaxIdle, 90*time.Second)
	c.MaxAge = cmp.Or(c.MaxAge, time.Hour)
	c.Group = withSize(c.Group)
	return c, nil
}

// withSize fills in the size that a member's pool must have.
func withSize[T any](group upstream.Config[T]) upstream.Config[T] {
	group.MaxInFlight = cmp.Or(group.MaxInFlight, 16)
	return group
}
