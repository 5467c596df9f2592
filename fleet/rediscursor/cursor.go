// Package rediscursor gives a fleet of gateways one strict rotation, through a
// counter in Redis. Each turn costs a round trip, so it suits few, costly requests.
package rediscursor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/base/pause"
)

// Config sets up a [Cursor].
type Config struct {
	Timeout time.Duration // how long Redis may take before the cursor falls back; 0 means 100 ms
	Retry   time.Duration // how often it then looks for Redis again; 0 means 1 s

	// OnChange is called with the cause when the cursor falls back, and with nil when
	// it returns, on a goroutine of the cursor. It must not call Close.
	OnChange func(cause error)
}

// A Cursor rotates over nodes in step with every other of the same name, provided
// that all have the same list in the same order. While Redis is slow or down it
// rotates on its own, at no cost. It is safe for concurrent use.
type Cursor[T any] struct {
	cfg    Config
	client redis.UniversalClient
	key    string
	nodes  atomic.Pointer[[]T]
	local  atomic.Uint64

	ctx  context.Context
	stop context.CancelFunc

	reporting sync.Mutex // held from a fallback to its end, to keep the reports in order

	mu     sync.Mutex
	shared bool
	busy   sync.WaitGroup // added to under mu, before stop
}

// New returns a cursor whose counter is the key rota:cursor:NAME. The client stays
// the caller's to close.
//
// A call that has timed out goes on in the background for up to 20 times the timeout, so that a
// connection with a slow handshake is still made.
func New[T any](client redis.UniversalClient, name string, nodes []T, cfg Config) (*Cursor[T], error) {
	if client == nil || name == "" {
		return nil, errors.New("rediscursor: a cursor needs a client and a name")
	}
	if cfg.Timeout < 0 || cfg.Retry < 0 {
		return nil, fmt.Errorf("rediscursor: Timeout is %v and Retry is %v, and neither may be negative", cfg.Timeout, cfg.Retry)
	}
	cfg.Timeout, cfg.Retry = cmp.Or(cfg.Timeout, 100*time.Millisecond), cmp.Or(cfg.Retry, time.Second)
	if cfg.OnChange == nil {
		cfg.OnChange = func(error) {}
	}
	c := &Cursor[T]{cfg: cfg, client: client, key: "rota:cursor:" + name, shared: true}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.local.Store(rand.Uint64() >> 1) // or a whole fleet would fall back in step
	c.Update(nodes)
	return c, nil
}

// Update replaces the nodes with a copy of the slice.
func (c *Cursor[T]) Update(nodes []T) {
	nodes = slices.Clone(nodes)
	c.nodes.Store(&nodes)
}

// Next returns the node whose turn it is. It fails only with [rota.ErrNoNodes] or
// the context's error.
func (c *Cursor[T]) Next(ctx context.Context) (node T, err error) {
	if len(*c.nodes.Load()) == 0 {
		return node, rota.ErrNoNodes // without using up a turn
	}
	ticket, err := c.ticket(ctx)
	if err != nil {
		return node, err
	}
	nodes := *c.nodes.Load()
	if len(nodes) == 0 {
		return node, rota.ErrNoNodes
	}
	return nodes[ticket%uint64(len(nodes))], nil
}

func (c *Cursor[T]) ticket(ctx context.Context) (uint64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	// The call has its own deadline, so that it finds a slow Redis even if every
	// caller gives up sooner.
	tickets := make(chan uint64, 1)
	if !c.ifShared(func() {
		count, err := c.add(1)
		if err != nil {
			c.fallBack(err)
			count = c.local.Add(1)
		}
		tickets <- count - 1
	}) {
		return c.local.Add(1) - 1, nil
	}
	select {
	case ticket := <-tickets:
		return ticket, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// ifShared starts f, unless the cursor is on its own.
func (c *Cursor[T]) ifShared(f func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shared {
		c.busy.Go(f)
	}
	return c.shared
}

// connectTimeouts is how many times Config.Timeout a call may go on for. A new connection
// takes several round trips, and more with TLS, Sentinel or Cluster.
const connectTimeouts = 20

// add returns within the timeout, but lets its call go on. Cancelling the call would
// close a connection that is being set up, and the next call would start again.
func (c *Cursor[T]) add(n int64) (uint64, error) {
	reply := make(chan *redis.IntCmd, 1)
	c.busy.Go(func() {
		ctx, cancel := context.WithTimeout(c.ctx, connectTimeouts*c.cfg.Timeout)
		defer cancel()
		reply <- c.client.IncrBy(ctx, c.key, n)
	})
	select {
	case count := <-reply:
		return count.Uint64()
	case <-time.After(c.cfg.Timeout):
		return 0, fmt.Errorf("no answer within %v: %w", c.cfg.Timeout, context.DeadlineExceeded)
	case <-c.ctx.Done():
		return 0, c.ctx.Err()
	}
}

func (c *Cursor[T]) fallBack(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.shared {
		return
	}
	c.shared = false
	c.busy.Go(func() {
		c.reporting.Lock()
		defer c.reporting.Unlock()
		c.cfg.OnChange(fmt.Errorf("rediscursor: %s: %w", c.key, cause))
		for cause != nil {
			if !pause.For(c.ctx, c.cfg.Retry) {
				return
			}
			_, cause = c.add(0)
		}
		c.mu.Lock()
		c.shared = c.ctx.Err() == nil
		c.mu.Unlock()
		c.cfg.OnChange(nil)
	})
}

// Shared reports whether turns are coming from Redis.
func (c *Cursor[T]) Shared() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shared
}

// Close leaves the cursor on its own for good, and returns once its calls to Redis
// have ended.
func (c *Cursor[T]) Close() error {
	c.mu.Lock()
	c.shared = false
	c.stop()
	c.mu.Unlock()
	c.busy.Wait()
	return nil
}
