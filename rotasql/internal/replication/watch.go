package replication

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/upstream"
)

// Config sets up a [Watch].
type Config struct {
	Dialect  Dialect
	Interval time.Duration
	// Outcome tells a server that is down from one that is full or refuses the question.
	Outcome func(error) upstream.Outcome
}

// A Watch checks each member of a group, and keeps a [View] of them.
type Watch struct {
	cfg        Config
	group      *upstream.Group[*sql.DB]
	view       atomic.Pointer[View]
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	mu       sync.Mutex // guards the rest, and orders the views
	topology topology
	stops    map[*server]context.CancelFunc
	healthy  map[string]bool
}

// Start does not wait for any server.
func Start(group *upstream.Group[*sql.DB], cfg Config) *Watch {
	w := &Watch{cfg: cfg, group: group, stops: map[*server]context.CancelFunc{}}
	var ctx context.Context
	ctx, w.cancel = context.WithCancel(context.Background())
	w.view.Store(&View{Term: Ended(), endTerm: func() {}, Unreplaced: Ended(), replace: func() {}, Changed: make(chan struct{})})
	w.followGroup(ctx)
	w.goroutines.Go(func() {
		for pause.For(ctx, min(cfg.Interval, followEvery)) {
			w.followGroup(ctx)
			group.Recheck() // roles and freshness decide which members its waiters may have
		}
	})
	return w
}

// A change of the group's list or health shows in the view within this time.
const followEvery = 100 * time.Millisecond

// View returns the latest.
func (w *Watch) View() *View { return w.view.Load() }

// Stop ends the checks, and leaves a view in which no server gets new work.
func (w *Watch) Stop() {
	w.cancel()
	w.goroutines.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.view.Load()
	w.view.Store(&View{Primary: last.Primary, Identity: last.Identity, Unreplaced: last.Unreplaced, Term: Ended(), Why: upstream.ErrClosed, Hopeless: true, Changed: make(chan struct{})})
	close(last.Changed)
}

func (w *Watch) followGroup(ctx context.Context) {
	members, healthy := w.group.Members(), map[string]bool{}
	for _, s := range w.group.Stats() {
		healthy[s.ID] = s.State == upstream.Healthy
	}
	w.change(func(t *topology) {
		w.healthy = healthy
		for _, s := range slices.Clone(t.servers) {
			if !slices.ContainsFunc(members, s.is) {
				w.stops[s]()
				delete(w.stops, s)
				t.remove(s, time.Now())
			}
		}
		for _, m := range members {
			if m.Value != nil && !slices.ContainsFunc(t.servers, func(s *server) bool { return s.is(m) }) {
				w.startChecks(ctx, t.add(&server{id: m.ID, shown: redact.URL(m.ID), instance: m.Instance, pool: m.Value}, time.Now()))
			}
		}
	})
}

func (s *server) is(m upstream.Member[*sql.DB]) bool {
	return s.id == m.ID && s.instance == m.Instance && s.pool == m.Value
}

// startChecks needs w.mu.
func (w *Watch) startChecks(ctx context.Context, s *server) {
	ctx, w.stops[s] = context.WithCancel(ctx)
	c := newChecker(s.pool, w.cfg)
	w.goroutines.Go(func() {
		defer c.close()
		for ctx.Err() == nil {
			askedAt := time.Now()
			answer, err := c.check(ctx)
			if err == nil {
				w.group.ReportAlive(s.id)
			}
			w.change(func(t *topology) {
				switch now := time.Now(); {
				case ctx.Err() != nil: // it was removed
					return
				case err == nil:
					t.answered(s, answer, askedAt, now)
				default:
					t.failed(s, err, errors.As(err, new(down)), now)
				}
				w.tellGroup(s)
			})
			pause.For(ctx, w.cfg.Interval-time.Since(askedAt))
		}
	})
}

// tellGroup needs w.mu.
func (w *Watch) tellGroup(s *server) {
	role, lag, problem := w.topology.report(s, time.Now())
	w.group.ReportRole(s.id, role, lag, problem)
	if s.up {
		w.group.SetConnection(s.id, nil)
	} else if !s.downSince.IsZero() && time.Since(s.downSince) >= goneAfter { // sooner, its reads would be moved twice
		w.group.SetConnection(s.id, s.err)
	}
}

// change edits the topology, and makes a new view of it.
func (w *Watch) change(edit func(*topology)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit(&w.topology)
	last, v := w.view.Load(), &View{Changed: make(chan struct{}), replicas: map[*sql.DB]replica{}, instances: map[*sql.DB]string{}}
	for _, s := range w.topology.servers {
		v.instances[s.pool] = s.instance
	}
	w.setPrimary(v, last)
	w.setReplicas(v, last)
	w.view.Store(v)
	close(last.Changed)

	// Terms end last, so that the work which they interrupt finds the new view.
	if v.Term != last.Term {
		last.endTerm()
	}
	if v.Unreplaced != last.Unreplaced {
		last.replace()
	}
	for pool, r := range last.replicas {
		if _, stays := v.replicas[pool]; !stays { // also if it has left the list, since nothing would then find that it hangs
			r.end()
		}
	}
}

func (w *Watch) setPrimary(v, last *View) {
	t := &w.topology
	if t.primary != nil {
		v.Primary, v.Identity, v.identityFrom = t.primary.pool, t.primary.answer.identity, t.primary.answeredOn
	}
	v.Unreplaced, v.replace = last.Unreplaced, last.replace
	if v.Identity != last.Identity && v.identityFrom != last.identityFrom { // one alone is a restart, or a new password
		v.Unreplaced, v.replace = context.WithCancel(context.Background())
	}
	switch {
	case !t.hasPrimary():
		v.Term, v.endTerm = Ended(), func() {}
		refusal := t.refusal()
		v.Why, v.Hopeless = cmp.Or(refusal, t.whyNoPrimary()), refusal != nil
	case last.Writes(v.Primary):
		v.Term, v.endTerm = last.Term, last.endTerm
	default:
		v.Term, v.endTerm = context.WithCancel(context.Background())
	}
}

func (w *Watch) setReplicas(v, last *View) {
	for _, s := range w.topology.servers {
		if !s.up || s.writable() {
			continue
		}
		r, known := last.replicas[s.pool]
		if !known {
			r.term, r.end = context.WithCancel(context.Background())
		}
		if r.freshAsOf = (time.Time{}); s.has != nil {
			r.freshAsOf = s.has.at
		}
		v.replicas[s.pool] = r
		if v.freshest.raise(r.freshAsOf); w.healthy[s.id] {
			v.freshestHealthy.raise(r.freshAsOf)
		}
	}
}
