// Package zkstore keeps IDs unique through ZooKeeper.
package zkstore

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"path"
	"strings"

	"github.com/go-zookeeper/zk"
)

// A Store is a [github.com/rota/rota/snowflake.Store] in the persistent
// nodes /rota/SPACE/KEY. Names are escaped as in a URL's path, and their dots too.
type Store struct {
	conn *zk.Conn
	acl  []zk.ACL
}

// New returns a store on a connection, which stays the caller's to close. It
// creates nodes with the given ACL; nil means open to all.
func New(conn *zk.Conn, acl []zk.ACL) *Store {
	if acl == nil {
		acl = zk.WorldACL(zk.PermAll)
	}
	return &Store{conn, acl}
}

func child(parent, name string) string {
	return parent + "/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
}

// Load returns every record of a space.
func (s *Store) Load(ctx context.Context, space string) (map[string][]byte, error) {
	return under(ctx, func() (map[string][]byte, error) {
		dir, records := child("/rota", space), map[string][]byte{}
		if _, err := s.conn.Sync(dir); err != nil { // a follower may lag
			return nil, err
		}
		names, _, err := s.conn.Children(dir)
		if err != nil {
			return records, unless(err, zk.ErrNoNode)
		}
		for _, name := range names {
			key, err := url.PathUnescape(name)
			if err == nil {
				records[key], _, err = s.conn.Get(dir + "/" + name)
			}
			if err != nil {
				return nil, err
			}
		}
		return records, nil
	})
}

// CompareAndSwap sets a record to next if it equals old, or if old is nil and it is absent.
func (s *Store) CompareAndSwap(ctx context.Context, space, key string, old, next []byte) (bool, error) {
	node := child(child("/rota", space), key)
	return under(ctx, func() (bool, error) {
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
	_, err := s.conn.Create(node, data, zk.FlagPersistent, s.acl)
	if parent := path.Dir(node); errors.Is(err, zk.ErrNoNode) && parent != "/" {
		if err = unless(s.create(parent, nil), zk.ErrNodeExists); err == nil {
			_, err = s.conn.Create(node, data, zk.FlagPersistent, s.acl)
		}
	}
	return err
}

func unless(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// under stops waiting for a call when ctx ends. The client takes no context, so the
// call itself goes on until it is answered or the connection fails or is closed.
func under[T any](ctx context.Context, call func() (T, error)) (none T, _ error) {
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
