package replication

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/rotasql/internal/pools"
	"github.com/rota/rota/rotasql/internal/sqlerr"
	"github.com/rota/rota/upstream"
)

// A checker asks one server. If the pool has a limit it keeps a connection, or a full pool would make
// every replica look late, and send all reads to the primary.
type checker struct {
	cfg     Config
	pool    *sql.DB
	calls   pools.Calls
	kept    chan keptConn // holds at most one
	last    Answer
	timeout time.Duration
}

type keptConn struct {
	*sql.Conn
	since time.Time
}

const (
	// A server is down if it takes this long over a query that reads no table. The first may take twice
	// as long, to connect. The time grows for a server that is only slow, so that it still gets work.
	leastTimeout, longestTimeout = time.Second, 8 * time.Second
	// A kept connection goes back to its pool this often, which may then retire it.
	keepFor = 10 * time.Second
)

// down is the error of a server that should get no work.
type down struct{ error }

func (d down) Unwrap() error { return d.error }

var errPoolFull = errors.New("its pool has no connection free for a check")

func newChecker(pool *sql.DB, cfg Config) *checker {
	return &checker{cfg: cfg, pool: pool, kept: make(chan keptConn, 1), timeout: 2 * leastTimeout}
}

func (c *checker) check(ctx context.Context) (Answer, error) {
	began, timeout, last := time.Now(), c.timeout, c.last
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var answer Answer
	var err error
	returned := c.calls.Run(ctx, func() {
		// The server may have restarted. The pool's other connections are then broken too, and
		// each would cost a write.
		if answer, err = c.ask(ctx, last); ctx.Err() == nil && errors.As(err, new(down)) {
			pools.DiscardIdle(ctx, c.pool)
			answer, err = c.ask(ctx, last)
		}
	})
	c.timeout = min(max(2*time.Since(began), leastTimeout), longestTimeout)
	switch {
	case !returned, err != nil && ctx.Err() != nil && !errors.Is(err, errPoolFull):
		return Answer{}, down{fmt.Errorf("no answer to a check in %v", timeout.Round(time.Millisecond))}
	case err == nil:
		c.last = answer
	}
	return answer, err
}

func (c *checker) ask(ctx context.Context, last Answer) (Answer, error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return Answer{}, err
	}
	answer, err := c.cfg.Dialect(ctx, conn.Conn, last)
	if err = c.judge(err); err != nil || ctx.Err() != nil || !c.keep(conn) {
		_ = conn.Close() // its pool drops it if it is broken
	}
	return answer, err
}

func (c *checker) connect(ctx context.Context) (keptConn, error) {
	select {
	case conn := <-c.kept:
		return conn, nil
	default:
	}
	wasFull := pools.Full(c.pool)
	conn, err := c.pool.Conn(ctx)
	switch {
	case err == nil:
		return keptConn{conn, time.Now()}, nil
	case ctx.Err() != nil && wasFull && pools.Full(c.pool):
		return keptConn{}, errPoolFull
	case sqlerr.FromServer(err):
		return keptConn{}, c.judge(err)
	default:
		return keptConn{}, down{err}
	}
}

// keep leaves a pool its only connection.
func (c *checker) keep(conn keptConn) bool {
	if c.pool.Stats().MaxOpenConnections < 2 || time.Since(conn.since) > keepFor && !pools.Full(c.pool) {
		return false
	}
	select {
	case c.kept <- conn:
		return true
	default:
		return false
	}
}

func (c *checker) judge(err error) error {
	switch {
	case err == nil, sqlerr.TooManyConnections(err):
		return err
	case !sqlerr.Denied(err) && (c.cfg.Outcome(err) == upstream.Failure || c.cfg.Outcome(err) == upstream.Unreachable):
		return down{err}
	default:
		return refused{err}
	}
}

// close waits only a moment, since a driver may hang on a close as it does on a query.
func (c *checker) close() {
	select {
	case conn := <-c.kept:
		new(pools.Calls).Run(Ended(), func() { _ = conn.Close() })
	default:
	}
}
