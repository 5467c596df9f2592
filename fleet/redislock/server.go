package redislock

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// A server is one client: a whole Cluster, or one member of a quorum.
type server struct {
	cfg     *Config
	client  redis.UniversalClient
	cluster *redis.ClusterClient // nil if it is none
	limits  sync.Map             // from lane to a semaphore, chan struct{}
	waiters waiters
}

// A lane limits the calls in progress, and so the connections. A stuck node holds up
// no other node's calls, and no crowd of acquires or releases holds up a renewal.
type limitKey struct {
	node string
	step step
}

type step int

const (
	acquiring step = iota
	updating
	releasing
)

func newServer(c *core, client redis.UniversalClient) *server {
	s := &server{cfg: &c.cfg, client: client}
	s.cluster, _ = client.(*redis.ClusterClient)
	s.waiters.init(c, client)
	return s
}

// A call is one run of a script.
type call struct {
	claim *claim
	step  step
	keys  []string
	args  []any
}

func (c *call) script() *redis.Script { return c.claim.kind.scripts[c.step] }

type reply struct {
	value int64
	sent  time.Time // no later than the script began
	err   error
}

func (s *server) run(ctx context.Context, c *call) (r reply) {
	key, node := limitKey{step: c.step}, s.client
	if s.cluster != nil {
		master, err := s.cluster.MasterForKey(ctx, c.keys[0])
		if err != nil {
			return reply{err: err}
		}
		key.node, node = master.Options().Addr, master
	}
	semaphore, known := s.limits.Load(key)
	if !known {
		semaphore, _ = s.limits.LoadOrStore(key, make(chan struct{}, s.cfg.Concurrency))
	}
	select {
	case semaphore.(chan struct{}) <- struct{}{}:
		defer func() { <-semaphore.(chan struct{}) }()
	case <-ctx.Done():
		return reply{err: ctx.Err()}
	}

	// In this order, so that whoever ends ctx can then tell whether anything was sent.
	if c.claim.contacted.Store(true); ctx.Err() != nil {
		return reply{err: ctx.Err()}
	}
	r.sent = time.Now()
	if c.step != releasing && s.cfg.Replicas > 0 {
		r.value, r.err = s.runReplicated(ctx, node, c)
	} else {
		r.value, r.err = c.script().Run(ctx, s.client, c.keys, c.args...).Int64()
	}
	return r
}

// runReplicated uses a pipeline, because WAIT covers only its own connection's writes.
func (s *server) runReplicated(ctx context.Context, node redis.UniversalClient, c *call) (int64, error) {
	pipe := node.Pipeline()
	result := c.script().Eval(ctx, pipe, c.keys, c.args...)
	wait := pipe.Do(ctx, "wait", s.cfg.Replicas, min(time.Second, s.cfg.Lease/3).Milliseconds())
	if _, err := pipe.Exec(ctx); err != nil {
		if s.cluster != nil {
			s.cluster.ReloadState(ctx) // the slot may have moved
		}
		return 0, err
	}
	value, err := result.Int64()
	if confirmed, _ := wait.Int(); value > 0 && confirmed < s.cfg.Replicas {
		return 0, fmt.Errorf("%w: only %d of %d replicas have it", errUnconfirmed, confirmed, s.cfg.Replicas)
	}
	return value, err
}
