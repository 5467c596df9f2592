package send

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/attempts"
	"github.com/rota/rota/internal/base/panics"
	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/upstream"
)

// A request waits this long before it asks the group about a duplicate. No backend
// is found to hang sooner than the first, and no hedge is due sooner than the second.
const rescueCheck, hedgeCheck = 50 * time.Millisecond, time.Millisecond

// A race is an attempt's contest with its duplicates, which are rescues and hedges.
// The first good answer wins. With none, the last attempt to fail decides what is next.
// A call runs one race after another, and most have a single attempt.
//
// The first attempt stays on the caller's goroutine. Each attempt that is slow gets a
// watcher, a goroutine that waits until a duplicate is due and then runs it.
type race struct {
	watchers panics.Relay

	mu      sync.Mutex // guards the rest while run runs
	state   raceState
	running []*attempt  // those with no verdict yet
	room    [1]*attempt // for running, so that a single attempt allocates nothing
	winner  *attempt

	// These are for all of the call's races.
	kept            *attempt // the latest that was set aside with a response, or nil
	attempts        int
	laterTried      string // see noteTried
	hedged, rescued bool
	reached         bool // an attempt has ended in something other than a failure to connect
}

type raceState int

const (
	raceOpen    raceState = iota // duplicates may enter
	raceDecided                  // there is a winner, and the others are being aborted
	raceAborted                  // one of the user's functions has panicked
)

// A raceOutcome is what an attempt's verdict means for it.
type raceOutcome int

const (
	won        raceOutcome = iota
	droppedOut             // it failed or was refused, and a better answer may still come from another
	lost
)

// run sends an attempt, and duplicates if they become due. It returns the winner, and
// has dealt with the others.
func (r *race) run(first *attempt) (winner *attempt) {
	r.mu.Lock()
	r.state, r.running, r.winner = raceOpen, r.room[:0], nil
	r.add(first)
	r.mu.Unlock()
	defer func() {
		if winner == nil { // after a panic
			r.watchers.Wait()
			r.winner.discard()
		}
	}()
	r.compete(first)
	r.watchers.Wait()
	r.watchers.Repanic()
	return r.winner
}

// add needs r.mu.
func (r *race) add(a *attempt) {
	r.attempts++
	r.running, a.number = append(r.running, a), r.attempts
	r.noteTried(a)
}

// compete sends an attempt that has entered the race, and acts on its verdict.
func (r *race) compete(a *attempt) {
	returned := false
	defer func() {
		if !returned {
			r.abort()
			a.discard()
		}
	}()
	a.send()
	switch r.place(a) {
	case won:
	case droppedOut:
		r.setAside(a)
	case lost:
		a.discard()
	}
	returned = true
}

// place takes an attempt that has its verdict out of the running.
func (r *race) place(a *attempt) raceOutcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	replaced := !slices.Contains(r.running, a)
	r.running = slices.DeleteFunc(r.running, func(other *attempt) bool { return other == a })
	a.endWatch()
	r.reached = r.reached || a.outcome != upstream.Unreachable && !a.cutOffUnsent
	switch {
	case r.state != raceOpen, replaced:
		return lost
	case (!a.good() || a.refusesWrite()) && len(r.running) > 0:
		return droppedOut
	}
	r.winner = a
	r.end(raceDecided)
	return won
}

func (r *race) abort() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end(raceAborted)
}

// end aborts the attempts that are still running. It needs r.mu.
func (r *race) end(state raceState) {
	r.state = state
	for _, a := range r.running {
		a.endWatch()
		a.exchange.Abort(errDiscarded)
	}
}

// setAside ends an attempt, and keeps its response in case no better one comes.
func (r *race) setAside(a *attempt) {
	a.lease.Done(a.outcome)
	if a.keepResponse() {
		r.mu.Lock()
		a, r.kept = r.kept, a
		r.mu.Unlock()
	}
	a.discard()
}

// watch is called when an attempt has waited a while.
func (r *race) watch(slow *attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state != raceOpen || !slices.Contains(r.running, slow) {
		return
	}
	var ctx context.Context
	ctx, slow.stopWatcher = context.WithCancel(slow.call.request.Context())
	r.watchers.Go(func() {
		for again := true; again; again = r.alone(slow) { // a duplicate may fail at once
			d := slow.duplicate(ctx)
			if d == nil || !r.enter(d, slow) {
				d.discard()
				return
			}
			if r.compete(d); d.refusesWrite() {
				return // so would another
			}
		}
	})
}

// enter reports whether a duplicate is still wanted.
func (r *race) enter(d, original *attempt) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state != raceOpen || !slices.Contains(r.running, original) {
		return false
	}
	if d.lease.Replaces() {
		time.AfterFunc(attempts.ReplaceAfter, func() { r.replace(original, d) })
	}
	r.add(d)
	r.hedged, r.rescued = r.hedged || d.hedge, r.rescued || !d.hedge
	return true
}

// replace aborts an attempt, if both it and its rescue still wait.
func (r *race) replace(original, rescue *attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.Index(r.running, original); i >= 0 && slices.Contains(r.running, rescue) {
		r.running = slices.Delete(r.running, i, i+1)
		original.exchange.Abort(errDiscarded)
	}
}

// alone reports whether an attempt is the only one that may still win.
func (r *race) alone(a *attempt) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state == raceOpen && len(r.running) == 1 && r.running[0] == a
}

// good reports whether the attempt has an answer that no other could improve on.
func (a *attempt) good() bool { return a.response != nil && a.verdict == verdict{} }

// refusesWrite reports whether the answer is a 4xx that another copy of a write may have
// caused by taking effect first, as when a DELETE finds nothing left. An original's answer
// needs no duplicate, so it is suspected only if the status is about the resource's state.
func (a *attempt) refusesWrite() bool {
	if !a.good() || wire.Safe(a.call.request.Method) {
		return false
	}
	switch status := a.response.StatusCode; status {
	case http.StatusNotFound, http.StatusConflict, http.StatusGone, http.StatusPreconditionFailed:
		return true
	default:
		return status/100 == 4 && a.isDuplicate
	}
}

// endWatch needs race.mu.
func (a *attempt) endWatch() {
	if a.stopWatcher != nil {
		a.stopWatcher()
	}
}

func (a *attempt) leaseDuplicate(ctx context.Context) (l lease, hedge bool, err error) {
	if a.call.hedgeable {
		return a.lease.Duplicate(ctx)
	}
	l, err = a.lease.Rescue(ctx)
	return l, false, err
}

// duplicate waits until a duplicate is due. It returns nil if there can be none.
func (a *attempt) duplicate(ctx context.Context) *attempt {
	body := &a.call.body
	if !body.canOpen() {
		return nil
	}
	l, hedge, err := a.leaseDuplicate(ctx)
	if err != nil {
		return nil
	}
	upload, ok := body.open() // only now: an open reader would hold back a resend of a
	if !ok {
		l.Done(upstream.Canceled)
		return nil
	}
	return &attempt{call: a.call, lease: l, upload: upload, isDuplicate: true, hedge: hedge}
}
