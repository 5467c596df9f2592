// Package etcdstore keeps IDs unique through etcd.
//
// etcd keeps every old value until its history is compacted, and by default it never
// is. Start it with --auto-compaction-retention=1h, or the renewals will in time fill its quota.
package etcdstore

import (
	"context"
	"net/url"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A Store is a [github.com/rota/rota/snowflake.Store] under the keys
// /rota/SPACE/KEY, with the space escaped as in a URL's path.
type Store struct{ kv clientv3.KV }

// New returns a store on a client, which stays the caller's to close. For another
// prefix, wrap the client with etcd's package namespace.
func New(client clientv3.KV) *Store { return &Store{client} }

// LongestGrant lets a generator's default grant grow to a minute. It then adds a
// revision to etcd's history every 15 s, instead of every 2.5 s.
func (*Store) LongestGrant() time.Duration { return time.Minute }

func prefix(space string) string { return "/rota/" + url.PathEscape(space) + "/" }

// Load returns every record of a space.
func (s *Store) Load(ctx context.Context, space string) (map[string][]byte, error) {
	response, err := s.kv.Get(ctx, prefix(space), clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	records := map[string][]byte{}
	for _, kv := range response.Kvs {
		records[strings.TrimPrefix(string(kv.Key), prefix(space))] = kv.Value
	}
	return records, nil
}

// CompareAndSwap sets a record to next if it equals old, or if old is nil and it is absent.
func (s *Store) CompareAndSwap(ctx context.Context, space, key string, old, next []byte) (bool, error) {
	key = prefix(space) + key
	unchanged := clientv3.Compare(clientv3.Value(key), "=", string(old))
	if old == nil {
		unchanged = clientv3.Compare(clientv3.CreateRevision(key), "=", 0)
	}
	response, err := s.kv.Txn(ctx).If(unchanged).Then(clientv3.OpPut(key, string(next))).Commit()
	return err == nil && response.Succeeded, err
}
