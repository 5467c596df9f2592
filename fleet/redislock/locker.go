// Package redislock has distributed locks on Redis, in Redisson's layout: plain,
// fair, read-write, several at once, and over a quorum of servers.
//
// A lock is a lease. A paused holder outlives any lease, and Redis can lose a key.
// So stop work when [Hold.Context] ends, and to protect data, have the resource
// check [Hold.Token].
//
// # Keys
//
// N is the prefix and the name. {N} is that in braces, or unchanged if it has a {. On a Cluster,
// braces in a name must form a hash tag.
//
//	N                            a hash from each owner to its count, for the lease; for
//	                             read-write also "mode", and ":write" after a writer
//	{N}:OWNER:rwlock_timeout:K   a marker for each read, for that reader's lease
//	redisson_lock_token:{N}      the token counter; see Config.TokenLife
//	rota:lock:released:{N}:OWNER a receipt that answers a resent release, for 10 s or a shorter lease
//	rota:lock:queue:{N}:N        fair and read-write waiters, while there are any
//	rota:lock:deadlines:{N}:N    their deadlines
//
// Releases are announced on redisson_lock__channel:{N}, redisson_rwlock:{N} and rota:lock:turn:{N}.
//
// # With Redisson
//
// The layouts follow Redisson's source at commit 0482efe. The tests play its part with plain commands.
// By that source:
//
//   - Go and Java holders wake each other. On a Cluster, or with an old Redisson, that can take 2 s.
//   - Java clients do not wait their turn in this package's queues.
//   - A Java reader's renewal sets every reader's lease to its own, so give both sides the same lease.
//
// # Rare cases
//
//   - After a pause, Hold.Context itself has ended in time, and contexts derived from it end a
//     moment later.
//   - While Redis is at maxmemory, or a Cluster slot migrates, holds can still be renewed and
//     released. New locks may be refused, and Lock waits for the end of a migration.
//   - Every script is safe to deliver twice. A TryLock that go-redis resent can leave a key for
//     one lease, if its first copy arrives after the second was refused. During a slot
//     migration a release leaves no receipt, so one that was resent reports ErrLost although it
//     worked.
//   - An ACL that denies the channels leaves waiters with only their polling.
//   - A quorum's token is the highest of its majority's, and is written back to a majority
//     before Lock returns. It rises while those servers keep their data, and otherwise as far
//     as their clocks agree.
//   - A token counter that Redisson has created is kept whatever TokenLife says. If no holder
//     calls Token, an expiring counter can outlast a crash, a LockAll or readers that overlap.
//     Should Redisson raise that one, it is usually kept from the next grant on, but not always.
//   - On a Cluster of Redis 7, Redisson announces a release with SPUBLISH, which this package
//     sends too but does not listen for. A Java release wakes the oldest Go waiter in each
//     process, or the readers at the front.
package redislock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrHeld is returned instead of waiting for a lock that is not free.
	ErrHeld = errors.New("redislock: the lock is held")
	// ErrLost means that a hold is over, or may be, and not by this call's doing.
	ErrLost = errors.New("redislock: the hold is lost")
	// ErrClosed is returned by a Locker after Close.
	ErrClosed = errors.New("redislock: the locker is closed")
)

// A Locker takes one kind of lock. It is safe for concurrent use. Make one with
// [New] or [NewQuorum], and close it when done.
type Locker struct {
	*core
	kind *kind
}

// A core is what a locker shares with those derived from it.
type core struct {
	cfg     Config
	servers []*server
	id      string
	owners  atomic.Uint64
	tasks   chan func() // for idle workers
	workers atomic.Int64

	// This is not in Config, which must stay comparable.
	onRenewalError atomic.Pointer[func(name string, left time.Duration, err error)]

	ctx       context.Context // ends as Close begins
	stop      context.CancelFunc
	releasing context.Context // ends 2 s later, and stops the releases that Close started
	abandon   context.CancelFunc

	closing sync.Once
	mu      sync.Mutex
	claims  map[*claim]bool // those that are held; guarded by mu
	busy    sync.WaitGroup  // calls and goroutines
}

// New returns a locker of plain locks on a single server, Sentinel or Cluster. It refuses
// a Ring or a MultiDBClient, also behind an AutoPipeliner or a wrapper. The client stays
// the caller's to close.
func New(client redis.UniversalClient, cfg Config) (*Locker, error) {
	return newLocker([]redis.UniversalClient{client}, cfg)
}

// NewQuorum returns a locker of plain locks that are held on a majority of three or
// more independent servers, as in RedLock. A server that has lost its data must
// stay out for one lease, or it can help two holders to a majority.
func NewQuorum(clients []redis.UniversalClient, cfg Config) (*Locker, error) {
	if len(clients) < 3 {
		return nil, fmt.Errorf("redislock: a quorum needs at least 3 servers, not %d", len(clients))
	}
	return newLocker(clients, cfg)
}

func newLocker(clients []redis.UniversalClient, cfg Config) (*Locker, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	var id [16]byte
	_, _ = rand.Read(id[:])
	c := &core{cfg: cfg, id: fmt.Sprintf("%x-%x-%x-%x-%x:", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), claims: map[*claim]bool{}, tasks: make(chan func())}
	if cfg.Label != "" {
		c.id = cfg.Label + "/" + c.id
	}
	for i, client := range clients {
		s, err := newServer(c, client)
		if err != nil {
			return nil, fmt.Errorf("redislock: client %d: %w", i, err)
		}
		c.servers = append(c.servers, s)
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.releasing, c.abandon = context.WithCancel(context.Background())
	return &Locker{c, plain}, nil
}

// Fair returns a locker whose waiters are served in the order that Redis saw them.
// Like those of Reader and Writer it shares everything with l, Close included. Use one
// kind of lock for each name.
func (l *Locker) Fair() *Locker { return &Locker{l.core, fair} }

// Reader returns a locker of the shared side of read-write locks. A reader waits
// behind any writer that came first. Under a write hold of the same name it enters
// at once, and unlocking that hold then completes a downgrade.
func (l *Locker) Reader() *Locker { return &Locker{l.core, read} }

// Writer returns a locker of the exclusive side of read-write locks. It refuses to
// upgrade a read hold, since two readers that tried would deadlock.
func (l *Locker) Writer() *Locker { return &Locker{l.core, write} }

// Close ends every wait with [ErrClosed], and ends and releases every hold. It
// returns once the locker's goroutines have ended, which with an unresponsive
// server takes as long as the client's own timeouts.
func (l *Locker) Close() error {
	l.closing.Do(l.close)
	return nil
}

func (c *core) close() {
	c.mu.Lock()
	c.stop()
	claims := c.claims
	c.claims = nil
	c.mu.Unlock()
	for cl := range claims {
		_ = cl.markLost(ErrClosed)
		cl.release(true)
	}
	defer time.AfterFunc(2*time.Second, c.abandon).Stop()
	defer c.abandon()
	c.busy.Wait()
}

// enter reports whether the locker is open. If it is, Close waits until the caller has
// called busy.Done. Only between those two calls is it safe to use busy.Go.
func (c *core) enter() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	open := c.ctx.Err() == nil
	if open {
		c.busy.Add(1)
	}
	return open
}

// spawn is busy.Go, but reuses an idle goroutine if there is one. Growing a new stack
// to the depth of a call to go-redis is costly: without this, BenchmarkLock with a
// context that can end is about an eighth slower.
func (c *core) spawn(task func()) {
	select {
	case c.tasks <- task:
		return
	default:
	}
	c.busy.Go(func() {
		task()
		defer c.workers.Add(-1)
		for stays := c.workers.Add(1) <= int64(c.cfg.Concurrency); stays; {
			select {
			case next := <-c.tasks:
				next()
			case <-c.ctx.Done():
				return
			}
		}
	})
}

// untilClose replaces a caller's context that never ends. It keeps the caller's values,
// and ends when the locker is closed.
type untilClose struct {
	context.Context // the core's
	values          context.Context
}

func (c untilClose) Value(key any) any { return c.values.Value(key) }

// runDetached returns when the call or ctx ends. By default go-redis ignores the end
// of a context, so the call runs on another goroutine and may go on afterwards.
func (c *core) runDetached(ctx context.Context, call func() answer) answer {
	if _, endless := ctx.(untilClose); endless || ctx.Done() == nil {
		return call() // which saves waking another thread, twice
	}
	result := make(chan answer, 1)
	c.spawn(func() { result <- call() })
	select {
	case v := <-result:
		return v
	case <-ctx.Done():
		return answer{err: ctx.Err()}
	}
}
