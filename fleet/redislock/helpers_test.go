package redislock_test

import (
	"context"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rota/rota/fleet/redislock"
	"github.com/rota/rota/internal/testrig/testserver"
)

func TestMain(m *testing.M) {
	logging.Disable()
	if job := os.Getenv(jobVariable); job != "" {
		work(job)
	}
	// go-redis ends this one by itself, a second after its client is closed.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

type (
	config = redislock.Config
	locker = redislock.Locker
	hold   = redislock.Hold
)

const ms = time.Millisecond

var kinds = map[string]func(*locker) *locker{
	"plain": func(l *locker) *locker { return l }, "fair": (*locker).Fair, "write": (*locker).Writer,
}

// A link is a client's network, which a test can make lose things.
type link struct {
	cut     atomic.Bool
	drop    func() bool // asked for each reply to a script, if set
	scripts atomic.Int64
}

type linkConn struct {
	net.Conn
	link   *link
	broken bool
	script atomic.Bool // the last command was one
}

func (l *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &linkConn{Conn: conn, link: l}, nil
}

func (c *linkConn) Write(p []byte) (int, error) {
	if c.link.cut.Load() {
		return 0, io.ErrClosedPipe
	}
	if c.script.Store(strings.Contains(string(p), "\neval")); c.script.Load() {
		c.link.scripts.Add(1)
	}
	return c.Conn.Write(p)
}

func (c *linkConn) Read(p []byte) (int, error) {
	if c.broken {
		return 0, io.EOF
	}
	n, err := c.Conn.Read(p)
	if c.broken = err == nil && p[0] == ':' && c.script.Load() && c.link.drop != nil && c.link.drop(); c.broken {
		return 0, io.EOF // so go-redis sends the script again
	}
	return n, err
}

// A rig is a server, with a client for looking at it.
type rig struct {
	*redis.Client
	t      *testing.T
	ctx    context.Context
	server *testserver.Server
}

func newRig(t *testing.T) *rig { return rigOn(t, testserver.Redis(t)) }

func rigOn(t *testing.T, server *testserver.Server) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, server: server}
	r.Client = r.client(new(link))
	return r
}

func (r *rig) client(l *link) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: r.server.Addr, Dialer: l.dial, PoolSize: 1000})
	r.t.Cleanup(func() { assert.NoError(r.t, client.Close()) })
	return client
}

func (r *rig) locker(cfg config) *locker { return r.lockerOn(new(link), cfg) }

func (r *rig) lockerOn(l *link, cfg config) *locker {
	made, err := redislock.New(r.client(l), cfg)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, made.Close()) })
	return made
}

// lock takes the lock "L", under the given holds if any.
func (r *rig) lock(l *locker, under ...*hold) *hold {
	r.t.Helper()
	ctx := r.ctx
	for _, h := range under {
		ctx = redislock.WithHold(ctx, h)
	}
	h, err := l.Lock(ctx, "L")
	require.NoError(r.t, err)
	return h
}

func (r *rig) unlock(holds ...*hold) {
	r.t.Helper()
	for _, h := range holds {
		require.NoError(r.t, h.Unlock(r.ctx))
	}
}

func (r *rig) refused(l *locker) {
	r.t.Helper()
	_, err := l.TryLock(r.ctx, "L")
	require.ErrorIs(r.t, err, redislock.ErrHeld)
}

func (r *rig) granted(p *redislock.Pending) *hold {
	r.t.Helper()
	h, err := p.Result()
	require.NoError(r.t, err)
	return h
}

// queue starts a waiter, and returns once it has its place.
func (r *rig) queue(ctx context.Context, l *locker) *redislock.Pending {
	last := func() []string { return r.ZRange(r.ctx, "rota:lock:queue:{L}:L", -1, -1).Val() }
	before, p := last(), l.LockAsync(ctx, "L")
	r.eventually(func() bool { return !slices.Equal(last(), before) })
	return p
}

func (r *rig) lost(h *hold) {
	r.t.Helper()
	r.eventually(func() bool { return h.Context().Err() != nil })
	require.ErrorIs(r.t, context.Cause(h.Context()), redislock.ErrLost)
}

func (r *rig) counts() []string {
	return slices.DeleteFunc(r.HVals(r.ctx, "L").Val(), func(v string) bool { return v == "read" || v == "write" })
}

// state lists the keys, apart from token counters and receipts.
func (r *rig) state() []string {
	return slices.DeleteFunc(r.Keys(r.ctx, "*").Val(), func(key string) bool {
		return strings.HasPrefix(key, "redisson_lock_token:") || strings.HasPrefix(key, "rota:lock:released:")
	})
}

func (r *rig) eventually(condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, 20*time.Second, ms)
}

func eachKind(t *testing.T, test func(*rig, func(*locker) *locker)) {
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) { test(newRig(t), kind) })
	}
}
