package admission

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/upstream/internal/load"
)

// ErrQueueFull means that MaxQueue callers wait already.
var ErrQueueFull = errors.New("admission: the queue is full")

// A Queue holds the requests that found no room. It serves the most critical first. Among equals
// it serves the oldest first, except that those who are too late to finish come last. Serving one takes time in the
// logarithm of its length, however many members are waited for.
type Queue struct {
	limit         atomic.Int64 // 0 is none
	clock         *load.Clock
	latency       *load.GroupLatency
	length        atomic.Int64  // written under mu; read without it, so an empty queue costs no lock
	crowded       atomic.Bool   // see Crowded
	lost          atomic.Uint64 // requests that were refused or gave up
	anyForSeveral atomic.Bool   // forSeveral has lanes
	recheck       atomic.Bool   // something other than room has changed

	// freedMu is taken under any lock, and never held while another is taken.
	freedMu sync.Mutex
	freed   []*Lane // whose member may have room again; guarded by freedMu

	mu         sync.Mutex // guards the rest, and all lanes and waiters
	arrivals   uint64
	anyMember  Lane
	named      map[*Lane]bool // the lanes for one member that have waiters
	forSeveral map[*Lane]bool // likewise
	levels     map[int]int    // how many wait, by criticality
	reviews    reviews
	lateness   lateness
	serving    lanes     // reused by serveLocked
	passed     []*Waiter // likewise
}

// A Waiter is a request in the queue.
type Waiter struct {
	// Place tries to give it a lease, and reports whether its wait is over. If not, the rest of its
	// lane is taken to have no room either. It runs under the queue's lock.
	Place func() bool
	Lane  *Lane // nil if it waits for any member
	// MoveTo may be set by Place, if the waiter now waits for other members. It keeps its turn.
	MoveTo      *Lane
	Criticality int

	number                uint64
	arrived, deadline     time.Duration // the second is 0 if it has none
	proven, outstaysAt    time.Duration // see outstayed
	late, queued, refused bool
	index, reviewIndex    int // in its lane, and in Queue.reviews while outstaysAt is set
	served                chan struct{}
}

// Expired reports whether its caller's deadline has passed.
func (w *Waiter) Expired(now time.Duration) bool { return w.deadline != 0 && now >= w.deadline }

// Waiting returns the number of waiters.
func (q *Queue) Waiting() int { return int(q.length.Load()) }

// Crowded reports whether some waiter is not waiting for one named member.
func (q *Queue) Crowded() bool { return q.crowded.Load() }

// Wait queues a request until it is placed. The error is the context's, or [ErrQueueFull].
func (q *Queue) Wait(ctx context.Context, w *Waiter) error {
	w.served, w.arrived = make(chan struct{}), q.clock.Now()
	if deadline, ok := ctx.Deadline(); ok {
		w.deadline = w.arrived + min(time.Until(deadline), longestWait)
	}
	q.join(w)
	select {
	case <-w.served:
	case <-ctx.Done():
		if q.giveUp(w) {
			return ctx.Err()
		}
	}
	if w.refused {
		return ErrQueueFull
	}
	return nil
}

// giveUp reports whether w was still waiting.
func (q *Queue) giveUp(w *Waiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !w.queued {
		return false
	}
	q.remove(w)
	q.lost.Add(1)
	q.lateness.gaveUp(w, q.latency.Average(), q.clock.Now())
	return true
}

// longestWait keeps a sum of times from overflowing.
const longestWait = 10_000 * time.Hour

func (q *Queue) join(w *Waiter) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.arrivals++
	w.number, w.queued = q.arrivals, true
	q.enterLane(w, cmp.Or(w.Lane, &q.anyMember))
	q.levels[w.Criticality]++
	q.length.Add(1)
	// A lease may have ended before the lengths were raised. And its member may have changed
	// since it was chosen, in a way that matters only to this waiter.
	q.free(w.Lane)
	if q.serveLocked(); w.queued && q.named[w.Lane] && w.Place() {
		q.finish(w)
	}
	if limit := q.limit.Load(); limit != 0 && q.length.Load() > limit && w.queued {
		loser := q.mustLeave(w)
		loser.refused = true
		q.finish(loser)
		q.lost.Add(1)
	}
}

// mustLeave returns who leaves a full queue: the last of the least critical. Among the newcomer's
// equals it is the last of the longest lane, so that one tenant or session cannot keep the others out.
func (q *Queue) mustLeave(newcomer *Waiter) *Waiter {
	lowest := newcomer.Criticality
	for level := range q.levels {
		lowest = min(lowest, level)
	}
	own := len(newcomer.Lane.waiters)
	if lowest == newcomer.Criticality && 2*own >= q.Waiting() { // no lane is longer
		return newcomer
	}
	var loser *Waiter
	among := q.appendLanes([]*Lane{&q.anyMember})
	if lowest == newcomer.Criticality {
		longest := slices.MaxFunc(among, func(a, b *Lane) int { return len(a.waiters) - len(b.waiters) })
		if len(longest.waiters) <= own {
			return newcomer
		}
		among = []*Lane{longest}
	}
	for _, l := range among {
		for _, w := range l.waiters {
			if w.Criticality == lowest && (loser == nil || loser.before(w)) {
				loser = w
			}
		}
	}
	return cmp.Or(loser, newcomer)
}

// appendLanes appends all that have waiters, except anyMember.
func (q *Queue) appendLanes(to []*Lane) []*Lane {
	return slices.AppendSeq(slices.AppendSeq(to, maps.Keys(q.named)), maps.Keys(q.forSeveral))
}

func (q *Queue) enterLane(w *Waiter, l *Lane) {
	switch {
	case l == &q.anyMember:
		q.crowded.Store(true)
	case l.anyOf == nil:
		q.named[l] = true
	default:
		q.forSeveral[l] = true
		q.anyForSeveral.Store(true)
		q.crowded.Store(true)
	}
	w.Lane = l
	heap.Push(&l.waiters, w)
	l.length.Add(1)
}

// leftLane follows the removal of a waiter from l.waiters.
func (q *Queue) leftLane(l *Lane) {
	if l.length.Add(-1) == 0 {
		delete(q.named, l)
		delete(q.forSeveral, l)
		q.anyForSeveral.Store(len(q.forSeveral) > 0)
		q.crowded.Store(q.anyMember.length.Load() > 0 || len(q.forSeveral) > 0)
	}
}

// Abandoned records that a former waiter's caller gave up on its attempt after the given time.
func (q *Queue) Abandoned(w *Waiter, after time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	usual, now := q.latency.Average(), q.clock.Now()
	q.lateness.gaveUp(w, usual, now)
	q.lateness.ranOut(after, usual, now)
}

// CutShort records that a former waiter's work has failed or been given up after its first answer, as a
// loan of a connection may. Such work can rightly last any time, so it teaches only if its deadline
// has passed, and most of its time went to the wait.
func (q *Queue) CutShort(w *Waiter, leasedAt time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if now := q.clock.Now(); w.Expired(now) && now-leasedAt < leasedAt-w.arrived {
		q.lateness.forgetIfOld(now)
		q.lateness.ranOut(now-leasedAt, 0, now)
	}
}

// free notes that a lane's member may have room.
func (q *Queue) free(l *Lane) {
	if (l.length.Load() > 0 || q.anyForSeveral.Load()) && !l.freed.Swap(true) {
		q.freedMu.Lock()
		defer q.freedMu.Unlock()
		q.freed = append(q.freed, l)
	}
}

// Serve gives leases to the waiters that there is room for. Call it after anything that
// may have made room.
func (q *Queue) Serve() {
	if q.Waiting() > 0 {
		q.ServeThen(func() {})
	}
}

// ServeThen places a new request, after those that came earlier.
func (q *Queue) ServeThen(place func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.serveLocked()
	place()
}

func (q *Queue) serveLocked() {
	now, recheck := q.clock.Now(), q.recheck.Swap(false)
	q.reviewLate(now)
	for q.chooseLanes(recheck); len(q.serving) > 0; {
		l := q.serving[0]
		w := l.waiters[0]
		switch {
		case !w.late && q.lateness.tooLate(w, now):
			q.makeLate(w)
		case w.Place():
			q.finish(w)
		case w.MoveTo != nil || recheck && l != &q.anyMember:
			q.passed = append(q.passed, heap.Pop(&l.waiters).(*Waiter))
		default:
			heap.Pop(&q.serving)
			continue
		}
		if len(l.waiters) == 0 {
			heap.Pop(&q.serving)
		} else {
			heap.Fix(&q.serving, 0)
		}
	}
	for _, w := range q.passed {
		was := w.Lane
		q.enterLane(w, cmp.Or(w.MoveTo, was))
		q.leftLane(was)
		w.MoveTo = nil
	}
	clear(q.passed)
	q.passed = q.passed[:0]
}

// chooseLanes sets q.serving to the lanes in which somebody may be placed.
func (q *Queue) chooseLanes(all bool) {
	if len(q.anyMember.waiters) > 0 {
		q.serving = append(q.serving, &q.anyMember)
	}
	q.freedMu.Lock()
	for _, l := range q.freed {
		if l.freed.Store(false); !all && q.named[l] {
			q.serving = append(q.serving, l)
		}
	}
	for l := range q.forSeveral {
		if !all && slices.ContainsFunc(q.freed, func(freed *Lane) bool { return freed == l || l.anyOf[freed] }) {
			q.serving = append(q.serving, l)
		}
	}
	clear(q.freed)
	q.freed = q.freed[:0]
	q.freedMu.Unlock()
	if all {
		q.serving = q.appendLanes(q.serving)
	}
	heap.Init(&q.serving)
}

func (q *Queue) makeLate(w *Waiter) {
	w.late = true
	heap.Fix(&w.Lane.waiters, w.index)
	if w.outstaysAt != 0 {
		heap.Push(&q.reviews, w)
	}
}

// reviewLate gives late waiters that have outstayed the others their place again.
func (q *Queue) reviewLate(now time.Duration) {
	for len(q.reviews) > 0 && q.reviews[0].outstayed(now) {
		w := heap.Pop(&q.reviews).(*Waiter)
		w.late, w.outstaysAt = false, 0
		heap.Fix(&w.Lane.waiters, w.index)
	}
}

func (q *Queue) finish(w *Waiter) {
	q.remove(w)
	close(w.served)
}

// remove needs q.mu.
func (q *Queue) remove(w *Waiter) {
	heap.Remove(&w.Lane.waiters, w.index)
	if w.queued = false; w.outstaysAt != 0 {
		heap.Remove(&q.reviews, w.reviewIndex)
	}
	q.length.Add(-1)
	q.leftLane(w.Lane)
	if q.levels[w.Criticality]--; q.levels[w.Criticality] == 0 {
		delete(q.levels, w.Criticality)
	}
}
