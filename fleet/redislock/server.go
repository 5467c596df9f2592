package redislock

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rota/rota/fleet/internal/topology"
)

// A server is one client: a whole Cluster, or one member of a quorum.
type server struct {
	cfg       *Config
	client    redis.UniversalClient
	isCluster bool
	nodes     clusterNodes // nil unless it is a Cluster that shows its nodes
	limits    sync.Map     // from limitKey to a semaphore, chan struct{}
	waiters   waiters
}

// clusterNodes is the part of *redis.ClusterClient that finds a key's node.
type clusterNodes interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ReloadState(ctx context.Context)
}

// Calls in progress, and so connections, are limited for each node and step. A stuck node
// then delays no other node's calls, and many acquires cannot delay a renewal.
type limitKey struct {
	node string
	step step
}

type step int

const (
	acquiring step = iota
	updating
	releasing
	inspecting // for Holders, which has no script of a kind
)

func newServer(c *core, client redis.UniversalClient) (*server, error) {
	kind, err := topology.Of(client)
	if err != nil {
		return nil, err
	}
	s := &server{cfg: &c.cfg, client: client, isCluster: kind == topology.Cluster}
	s.nodes, _ = client.(clusterNodes)
	if s.isCluster && s.nodes == nil && c.cfg.Replicas > 0 {
		return nil, fmt.Errorf("Replicas must be confirmed by a lock's own Cluster node, which a %T hides; pass the *redis.ClusterClient", client) //nolint:staticcheck // It starts with a field's name.
	}
	s.waiters.init(c, client)
	return s, nil
}

// A call is one run of a script.
type call struct {
	claim  *claim
	step   step
	script *redis.Script
	keys   []string
	args   []any

	raisesToken bool // it is an update that must reach the counter
}

func (c *claim) newCall(s step, keys []string, args ...any) *call {
	return &call{claim: c, step: s, script: c.kind.scripts[s], keys: keys, args: args}
}

type reply struct {
	value int64
	sent  time.Time // no later than the script began
	err   error
}

func (s *server) run(ctx context.Context, c *call) (r reply) {
	key := limitKey{step: c.step}
	var master *redis.Client
	if s.nodes != nil {
		if master, r.err = s.nodes.MasterForKey(ctx, c.keys[0]); r.err != nil {
			return r
		}
		key.node = master.Options().Addr
	}
	done, err := s.awaitTurn(ctx, key)
	if err != nil {
		return reply{err: err}
	}
	defer done()

	// Set the flag before checking ctx. Whoever ends ctx and then finds the flag unset
	// knows that nothing was or will be sent.
	c.claim.contacted.Store(true)
	if ctx.Err() != nil {
		return reply{err: ctx.Err()}
	}
	r.sent = time.Now()
	r.value, r.err = s.send(ctx, master, c)
	if s.isCluster && c.mayBeSplit(r.value, r.err) {
		for _, part := range c.oneKeyAtATime() {
			if r.value, r.err = s.send(ctx, master, part); r.value <= 0 {
				break
			}
		}
	}
	return r
}

// awaitTurn waits until fewer than Config.Concurrency calls with this key are in progress.
func (s *server) awaitTurn(ctx context.Context, key limitKey) (done func(), err error) {
	stored, known := s.limits.Load(key)
	if !known {
		stored, _ = s.limits.LoadOrStore(key, make(chan struct{}, s.cfg.Concurrency))
	}
	semaphore := stored.(chan struct{})
	select {
	case semaphore <- struct{}{}:
		return func() { <-semaphore }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// send runs one script. master is the node of the lock's slot, or nil if that is not known.
func (s *server) send(ctx context.Context, master *redis.Client, c *call) (int64, error) {
	switch {
	case c.step == releasing || s.cfg.Replicas == 0:
		return c.script.Run(ctx, s.client, c.keys, c.args...).Int64()
	case master == nil:
		return s.runAndWait(ctx, s.client.Pipeline(), c)
	}
	value, err := s.runAndWait(ctx, master.Pipeline(), c)
	if address, moving := redis.IsAskError(err); moving {
		return s.followAsk(ctx, master, address, c)
	}
	if err != nil {
		s.nodes.ReloadState(ctx) // the slot may have moved
	}
	return value, err
}

// runAndWait uses a pipeline, because WAIT covers only its own connection's writes.
func (s *server) runAndWait(ctx context.Context, pipe redis.Pipeliner, c *call) (int64, error) {
	result := c.script.Eval(ctx, pipe, c.keys, c.args...)
	wait := pipe.Do(ctx, "wait", s.cfg.Replicas, min(time.Second, s.cfg.Lease/3).Milliseconds())
	if _, err := pipe.Exec(ctx); err != nil {
		return 0, err
	}
	value, err := result.Int64()
	if confirmed, _ := wait.Int(); value > 0 && confirmed < s.cfg.Replicas {
		return 0, fmt.Errorf("%w: only %d of %d replicas have it", errUnconfirmed, confirmed, s.cfg.Replicas)
	}
	return value, err
}
