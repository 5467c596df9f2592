// Package zkstore keeps IDs unique through ZooKeeper.
package zkstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"
)

// A Store is a [github.com/rota/rota/snowflake.Store] in the persistent
// nodes /rota/SPACE/KEY. Names are escaped as in a URL's path, and their dots too.
type Store struct {
	conn *zk.Conn
	acl  []zk.ACL
}

// New returns a store on a connection, which stays the caller's to close. Pass [Dial]
// to [zk.WithDialer], so that the connection recovers quickly when a server restarts.
// The store creates nodes with the given ACL; nil means open to all.
//
// The parent /rota is shared by all programs. If the store creates it, it also lets
// anyone list and create its children. To forbid that, create it yourself.
func New(conn *zk.Conn, acl []zk.ACL) *Store {
	if acl == nil {
		acl = zk.WorldACL(zk.PermAll)
	}
	return &Store{conn, acl}
}

const root = "/rota"

// parallelReads keeps a load of 1,000 workers at about 30 round trips.
const parallelReads = 32

func child(parent, name string) string {
	return parent + "/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
}

// Load returns every record of a space.
func (s *Store) Load(ctx context.Context, space string) (map[string][]byte, error) {
	return untilDone(ctx, func() (map[string][]byte, error) {
		dir := child(root, space)
		if _, err := s.conn.Sync(dir); err != nil { // a follower may lag
			return nil, err
		}
		names, _, err := s.conn.Children(dir)
		if err != nil {
			return map[string][]byte{}, unless(err, zk.ErrNoNode)
		}
		return s.readAll(dir, names)
	})
}

func (s *Store) readAll(dir string, names []string) (map[string][]byte, error) {
	var mu sync.Mutex
	records := map[string][]byte{}
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for _, name := range names {
		reads.Go(func() error {
			key, err := url.PathUnescape(name)
			if err != nil {
				return err
			}
			value, _, err := s.conn.Get(dir + "/" + name)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				records[key] = value
			}
			return unless(err, zk.ErrNoNode) // an operator has just deleted it
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return records, nil
}

// CompareAndSwap sets a record to next if it equals old, or if old is nil and it is absent.
func (s *Store) CompareAndSwap(ctx context.Context, space, key string, old, next []byte) (bool, error) {
	node := child(child(root, space), key)
	return untilDone(ctx, func() (bool, error) {
		if old == nil {
			err := s.create(node, next)
			return err == nil, unless(err, zk.ErrNodeExists)
		}
		current, stat, err := s.conn.Get(node)
		if err != nil || !bytes.Equal(current, old) {
			return false, unless(err, zk.ErrNoNode)
		}
		_, err = s.conn.Set(node, next, stat.Version)
		return err == nil, unless(err, zk.ErrBadVersion)
	})
}

// create makes a node, and its parents if need be.
func (s *Store) create(node string, data []byte) error {
	acl, parent := s.acl, path.Dir(node)
	if node == root {
		// ZooKeeper checks the right to create on the parent, so our ACL alone would
		// lock out every other program. ACLs are not inherited.
		acl = slices.Concat(acl, zk.WorldACL(zk.PermRead|zk.PermCreate))
	}
	_, err := s.conn.Create(node, data, zk.FlagPersistent, acl)
	if errors.Is(err, zk.ErrNoNode) && parent != "/" {
		if err = unless(s.create(parent, nil), zk.ErrNodeExists); err != nil {
			return err
		}
		_, err = s.conn.Create(node, data, zk.FlagPersistent, acl)
	}
	if errors.Is(err, zk.ErrNoAuth) {
		return fmt.Errorf("zkstore: the ACL of %s does not let this client create %s; add that right with setAcl: %w", parent, node, err)
	}
	return err
}

func unless(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// untilDone stops waiting for a call when ctx ends. The client takes no context, so the
// call itself goes on until it is answered or the connection fails or is closed.
func untilDone[T any](ctx context.Context, call func() (T, error)) (none T, _ error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
