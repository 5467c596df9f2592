package load

import (
	"sync/atomic"
	"time"
)

// A hang is found in two steps.
//
//  1. The member has left several attempts unanswered, and a peer has answered a
//     later one. The next attempt that the member gets is the test attempt.
//  2. The member has still answered nothing, and a peer has answered an attempt
//     that was sent long after the test attempt.
//
// If all members are equally slow, no peer gets that far ahead. If clients hang up
// on all members, each gets a test attempt to answer before it is judged.

// suspiciousCount is the number of unanswered attempts that step 1 needs. One or
// two slow requests in a row are common on a healthy member.
const suspiciousCount = 3

// unanswered is a member's run of attempts since its last answer.
type unanswered struct {
	// run is when the first was sent, with their count in the low bits.
	run atomic.Int64
	// A test attempt that is older than the run belongs to an earlier run.
	testAttemptSentAt Stamp
	// keys has the bit of each key in the run, until the run is suspicious.
	keys atomic.Uint64
}

// countMask takes 12 bits for the count, which makes the time exact to 4 µs.
const countMask = 1<<12 - 1

func splitRun(run int64) (since time.Duration, count int) {
	return time.Duration(run &^ countMask), int(run & countMask)
}

// repeats reports whether the run has an attempt with this key already. One slow
// key must not make a run suspicious, however often it is sent.
func (u *unanswered) repeats(keyBit uint64) bool {
	switch _, count := splitRun(u.run.Load()); {
	case count == 0:
		u.keys.Store(keyBit)
	case count < suspiciousCount:
		return u.keys.Or(keyBit)&keyBit != 0
	}
	return false
}

// add records an attempt. A probe is a test attempt without step 1.
func (u *unanswered) add(now time.Duration, probe bool, group *GroupLatency) {
	var run, next int64
	for done := false; !done; done = u.run.CompareAndSwap(run, next) {
		switch run = u.run.Load(); run & countMask {
		case 0:
			next = int64(now)&^countMask + 1
		case countMask:
			next = run
		default:
			next = run + 1
		}
	}
	if since, count := splitRun(next); count < suspiciousCount {
		if probe {
			u.testAttemptSentAt.Set(now)
		}
	} else if u.testAttemptSentAt.Get() < since && group.newestSent.Get() > since+countMask {
		u.testAttemptSentAt.Set(now)
	}
}

// remove forgets an attempt.
func (u *unanswered) remove(w Wait) {
	for {
		run := u.run.Load()
		if since, count := splitRun(run); count == 0 || w.SentAt < since {
			return
		}
		if u.run.CompareAndSwap(run, run-1) {
			u.testAttemptSentAt.CompareAndSwap(w.SentAt, 0)
			u.keys.And(^w.keyBit)
			return
		}
	}
}

func (u *unanswered) reset() {
	if u.run.Load() != 0 { // a load is far cheaper than a store
		u.run.Store(0)
	}
}

// Unanswered returns how many attempts the member has been sent since its last
// answer, and when the first of them was sent.
func (m *Meter) Unanswered() (since time.Duration, count int) {
	return splitRun(m.unanswered.run.Load())
}

// Quiet reports whether the member has left enough attempts unanswered for a
// hang to be worth looking for.
func (m *Meter) Quiet() bool { return m.unanswered.run.Load()&countMask >= suspiciousCount }

// Overtaken takes step 2. It returns how much later than the test attempt a peer
// was sent an attempt that it has answered, or 0 if there is no test attempt.
// newestAnswered is when the latest such attempt was sent.
func (m *Meter) Overtaken(newestAnswered time.Duration) time.Duration {
	since, count := m.Unanswered()
	test := m.unanswered.testAttemptSentAt.Get()
	if count == 0 || test < since {
		return 0
	}
	return newestAnswered - test
}
