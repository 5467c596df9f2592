package discovery

import (
	"context"
	"net/url"
	"reflect"
	"sync"

	"github.com/rota/rota/upstream"
)

// Map converts the values of a source, for a group that is not one of URLs. A member keeps its converted
// value for as long as its ID, Instance and own value stay equal, so convert may open a pool. Closing
// that is up to you. A zero result, as after a failure, is not kept.
func Map[From, To any](source Source[From], convert func(From) To) Source[To] {
	type conversion struct {
		of    upstream.Member[From]
		value To
	}
	var mu sync.Mutex
	var last map[string]conversion // by ID; guarded by mu
	return func(ctx context.Context) ([]upstream.Member[To], error) {
		from, err := source(ctx)
		if err != nil || len(from) == 0 { // the group keeps its list
			return nil, err
		}
		mu.Lock()
		defer mu.Unlock()
		to, next := make([]upstream.Member[To], len(from)), make(map[string]conversion, len(from))
		for i, m := range from {
			c := last[m.ID]
			if c.of.Instance != m.Instance || !equal(c.of.Value, m.Value) || reflect.ValueOf(&c.value).Elem().IsZero() {
				c = conversion{m, convert(m.Value)}
			}
			to[i], next[m.ID] = withValue(m, c.value), c
		}
		last = next
		return to, nil
	}
}

// equal compares URLs by their text, since each reading makes new ones. It is false for values that == cannot compare.
func equal[T any](a, b T) bool {
	if u, ok := any(a).(*url.URL); ok && u != nil {
		other, _ := any(b).(*url.URL)
		return other != nil && u.String() == other.String()
	}
	return reflect.ValueOf(a).Comparable() && any(a) == any(b)
}

// fields must match upstream.Member, or the conversions in withValue do not compile.
// So a new field cannot be left out by mistake.
type fields[T any] struct {
	ID       string
	Value    T
	Weight   int
	Priority int
	Draining bool
	Zone     string
	Name     string

	MaxInFlight int

	Instance string
	NotReady bool
}

func withValue[From, To any](m upstream.Member[From], value To) upstream.Member[To] {
	f := fields[From](m)
	return upstream.Member[To](fields[To]{f.ID, value, f.Weight, f.Priority, f.Draining, f.Zone, f.Name, f.MaxInFlight, f.Instance, f.NotReady})
}
