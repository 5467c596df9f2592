// Package pernode keeps one resource, such as a pool of connections, for each
// member of a group, for as long as the member lasts.
package pernode

import (
	"context"
	"iter"
	"sync"

	"github.com/rota/rota/upstream"
)

// A Map opens a member's resource on first use, and closes it on a goroutine of
// its own when the member is removed or its group is closed. A lease taken just
// before that may therefore be handed a resource that is being closed.
type Map[T, R any] struct {
	Open  func(*upstream.Node[T]) R
	Close func(R)

	resources sync.Map   // from *upstream.Node[T] to R; written under mu
	mu        sync.Mutex // also orders closing.Add with closing.Wait
	closing   sync.WaitGroup
}

// Get returns the member's resource.
func (m *Map[T, R]) Get(n *upstream.Node[T]) R {
	if r, ok := m.resources.Load(n); ok {
		return r.(R)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if r, ok := m.resources.Load(n); ok {
		return r.(R)
	}
	r := m.Open(n)
	if n.Context().Err() != nil {
		m.Close(r) // it was never used, so this is quick
		return r
	}
	m.resources.Store(n, r)
	m.closing.Add(1)
	context.AfterFunc(n.Context(), func() {
		defer m.closing.Done()
		m.resources.Delete(n)
		m.Close(r)
	})
	return r
}

// All yields the resources that are open.
func (m *Map[T, R]) All() iter.Seq[R] {
	return func(yield func(R) bool) {
		m.resources.Range(func(_, r any) bool { return yield(r.(R)) })
	}
}

// Wait returns once every resource is closed. Close the group first.
func (m *Map[T, R]) Wait() {
	m.mu.Lock()
	closing := &m.closing // no Get adds to it after this, as every context has ended
	m.mu.Unlock()
	closing.Wait()
}
