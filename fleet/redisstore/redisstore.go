// Package redisstore keeps IDs unique through Redis, for as long as Redis loses no
// write that it has acknowledged. It can lose one in a failover, by eviction, or in
// a restart without "appendonly yes" and "appendfsync always".
package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// A Store is a [github.com/rota/rota/snowflake.Store] with a hash named
// rota:ids:SPACE for each space.
type Store struct{ client redis.UniversalClient }

// New returns a store on a client, which stays the caller's to close. Unless the
// client has ContextTimeoutEnabled, its own timeouts bound a call, not the context.
func New(client redis.UniversalClient) *Store { return &Store{client} }

const prefix = "rota:ids:"

// Load returns every record of a space.
func (s *Store) Load(ctx context.Context, space string) (map[string][]byte, error) {
	fields, err := s.client.HGetAll(ctx, prefix+space).Result()
	if err != nil {
		return nil, err
	}
	records := make(map[string][]byte, len(fields))
	for key, value := range fields {
		records[key] = []byte(value)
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
func (s *Store) CompareAndSwap(ctx context.Context, space, key string, old, next []byte) (bool, error) {
	return swap.Run(ctx, s.client, []string{prefix + space}, key, old, next).Bool()
}
