// Package redisstore keeps IDs unique through Redis.
//
// A server that loses a write makes IDs repeat. So the store writes only to one that has
// "appendonly yes" and "appendfsync always" and cannot evict its records, and waits for
// the replicas to have each write.
//
// # Setups that cannot be detected
//
// Each of these can repeat IDs, or grant a lock of package redislock twice.
//
//   - A power cut on a server that forbids CONFIG GET and lacks "appendfsync always".
//   - A failover to a replica that was disconnected, or silent for 5 s.
//   - A wrapper that chooses between clients, or changes what Watch, Subscribe or
//     HImportDiscard does, which the check uses. It must send every command to one
//     single-server, Sentinel or Cluster client.
//   - A ClusterClient with your own ClusterSlots function, over servers that are not a Redis
//     Cluster. The function must cover every slot, and move a slot only together with its data.
//   - A Dialer, hook, proxy or DNS name that can lead to a server with other data.
//   - A failover client with ReplicaOnly, if replicas accept writes. By default they do not.
//
// RouteByLatency, RouteRandomly and a Cluster's ReadOnly are safe. They move only read
// commands, and grants are made by scripts on the primary.
package redisstore

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/rota/rota/fleet/internal/topology"
)

// A Store is a [github.com/rota/rota/snowflake.Store] with a hash named
// rota:ids:SPACE for each space.
type Store struct {
	client    redis.UniversalClient
	refusal   error // of the client
	unchecked bool

	// configRefused saves asking again, which would fill the server's logs with errors.
	configRefused atomic.Bool
}

// New returns a store on a client for a single server, Sentinel or Cluster. With a Ring
// or a MultiDBClient, which would repeat IDs, every call fails, also if it is behind an
// AutoPipeliner or a wrapper.
//
// Each write first reads the server's settings, and fails with the name of one that could
// lose it. For that the client's user needs the commands INFO, WATCH, UNWATCH and WAIT.
//
// The client stays the caller's to close. Unless it has ContextTimeoutEnabled, its own
// timeouts bound a call, not the context.
func New(client redis.UniversalClient) *Store {
	if _, err := topology.Of(client); err != nil {
		return &Store{refusal: fmt.Errorf("redisstore: %w", err)}
	}
	return &Store{client: client}
}

// NewUnchecked is [New] for a service that keeps every write in a way that INFO does not
// show. It reads no settings and waits for no replica, so IDs repeat if a write is lost.
func NewUnchecked(client redis.UniversalClient) *Store {
	s := New(client)
	s.unchecked = true
	return s
}

const prefix = "rota:ids:"

// A script always runs on the primary. A client may answer a plain HGETALL from a
// replica or a cache, and one that stays stale would stop every renewal.
var load = redis.NewScript(`return redis.call('hgetall', KEYS[1])`)

// Load returns every record of a space.
func (s *Store) Load(ctx context.Context, space string) (map[string][]byte, error) {
	if s.refusal != nil {
		return nil, s.refusal
	}
	pairs, err := load.Run(ctx, s.client, []string{prefix + space}).StringSlice()
	if err != nil {
		return nil, err
	}
	records := map[string][]byte{}
	for pair := range slices.Chunk(pairs, 2) {
		records[pair[0]] = []byte(pair[1])
	}
	return records, nil
}

// A second delivery answers 0. It must not answer 1 on finding next in place, since
// two callers can both be writing that same value.
var swap = redis.NewScript(`
if redis.call('hget', KEYS[1], ARGV[1]) ~= (ARGV[2] ~= '' and ARGV[2]) then return 0 end
redis.call('hset', KEYS[1], ARGV[1], ARGV[3])
return 1`)

// CompareAndSwap sets a record to next if it equals old, or if old is nil and it is absent.
func (s *Store) CompareAndSwap(ctx context.Context, space, key string, old, next []byte) (swapped bool, err error) {
	if s.refusal != nil {
		return false, s.refusal
	}
	keys := []string{prefix + space}
	if s.unchecked {
		return swap.Run(ctx, s.client, keys, key, old, next).Bool()
	}
	// Watch is the one way to get a connection to the key's primary from any client. The
	// settings must be that server's, and WAIT covers only its own connection's writes.
	err = s.client.Watch(ctx, func(conn *redis.Tx) error {
		replicas, err := s.checkServer(ctx, conn)
		if err != nil {
			return err
		}
		if swapped, err = swap.Run(ctx, conn, keys, key, old, next).Bool(); !swapped {
			return err
		}
		return awaitReplicas(ctx, conn, replicas)
	}, keys...)
	return swapped && err == nil, err
}
