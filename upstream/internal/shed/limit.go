package shed

import (
	"cmp"
	"math"
	"time"
)

// A limit decides how many attempts a group may have open. It reads no clock and takes no lock.
//
// Its unit of time is the timeout: how long an attempt has lasted when it is lost, because its
// caller left or a timer ended it. The members may still hold lost work, and the limit keeps an
// estimate of that backlog. Once answers have grown slow, each loss adds to it, and time and
// answers drain it. So it grows only while many attempts are lost and few are answered.
//
// The limit starts when the backlog is large. Each loss then takes one place from it, and each answer in
// good time adds a part of one. It stops when it refuses nothing, when it fails a retest, or when losses and slow
// answers go on at the usual concurrency, which shows that they do not come from a queue.
type limit struct {
	timeout time.Duration // 0 until an attempt is lost
	backlog float64       // in attempts
	places  float64
	// netLosses is the recent losses less the answers. Unlike the backlog, it does not assume that
	// the members still work at their usual rate.
	netLosses float64

	on bool
	// held is for a limit that had to start again after it had stopped as useless. The members have
	// less room than they had, so losses at the usual concurrency prove nothing.
	held bool

	retest retest

	drainedAt, backlogAt, losingAt, startedAt, testedAt, quickAt, lastOnAt, refusedAt, uselessAt time.Duration
}

// Times, in timeouts.
const (
	// Answers are slow from this mean on. A gateway with little traffic sees too few slow answers to average more.
	slowAnswer = 0.4
	// An answer that takes longer than this lowers the limit. Less would serve more, but take slow work for a queue.
	lateAnswer = 0.7
	// While critical work is protected, an answer that takes longer than this counts as a loss. That keeps
	// the longest queue well below the timeout, and losses under 2%, for a few points of goodput.
	nearlyLost = 0.55
	// An overload shows within this time, so a shorter history may hold one.
	leastHistory = 5
	// Losses may go on for this long after the backlog has drained, since some queues are longer than most.
	drainTime = 4
	// It stops after this long with no refusal. With longer, one burst's limit would refuse the next burst.
	needlessAfter = 2
	// A limit that has stopped as useless is remembered for this long.
	uselessFor = 30
)

const (
	// So many losses may come in a row by chance, at a gateway with little traffic.
	chanceLosses = 6
	// A burst that ends by itself loses less than this part of a timeout's usual work.
	burstLosses = 0.4
	// Before the limit starts, new work goes on arriving, so the backlog drains at only this part of the usual rate.
	drainWhileOff = 0.25
)

// A reading is what is known when an attempt ends.
type reading struct {
	usual
	latency  time.Duration // of recent answers
	open     int
	protects bool // some work is let past the limit
	now      time.Duration
}

func (l *limit) since(then, now time.Duration) float64 {
	if then == 0 || l.timeout == 0 {
		return math.Inf(1)
	}
	return float64(now-then) / float64(l.timeout)
}

// idle reports whether answers cannot change anything.
func (l *limit) idle() bool { return !l.on && l.backlog == 0 }

func (l *limit) hasHistory(u usual) bool { return u.covers >= leastHistory*l.timeout }

// slowFrom is the latency from which answers have grown slow. A queue makes them slow before it
// makes them too late. A stall does not, and nor does a client whose requests hang.
func (l *limit) slowFrom(u usual) time.Duration {
	slow := time.Duration(slowAnswer * float64(l.timeout))
	if l.hasHistory(u) {
		return max(slow, u.latency*13/10)
	}
	return slow
}

// floor is what is always admitted: the usual concurrency, or enough for the usual rate with
// answers in an eighth of the timeout.
func (l *limit) floor(u usual) float64 {
	floor := max(u.rate*l.timeout.Seconds()/8, 1)
	if l.hasHistory(u) {
		return max(floor, u.open)
	}
	return floor
}

// update stops a limit whose time is up, and reports whether it is on.
func (l *limit) update(now time.Duration) bool {
	l.on = l.on && l.since(l.refusedAt, now) < needlessAfter
	return l.on
}

// expire ends a backlog that nothing drains, as when its members get no more work.
func (l *limit) expire(now time.Duration) {
	if l.since(l.drainedAt, now) > memory && !l.update(now) {
		l.backlog = 0
	}
}

func (l *limit) hasRoom(open int, u usual) bool {
	return float64(open) < l.places || l.retest.places == 0 && float64(open) < l.floor(u)
}

// answered adds at most a fifth of a place, and little for an answer that is very quick or very
// slow. The second term evens out the shares of gateways.
func (l *limit) answered(took time.Duration, r reading) {
	x := min(float64(took)/float64(l.timeout), 1)
	drained := 6 * x * (1 - x) // an answer that only just came in time does not keep the limit off
	if l.since(l.uselessAt, r.now) < uselessFor {
		drained = 12 * x // unless such answers have proved to be no queue
	}
	l.changeBacklog(-drained, r)
	l.netLosses = max(l.netLosses-1, 0)
	floor, slow := l.floor(r.usual), l.slowFrom(r.usual)
	if r.latency < slow*3/4 {
		l.quickAt = r.now
	}
	switch {
	case !l.on, l.retesting(took, r):
	case took > max(slow, r.latency) && l.places <= floor && l.shouldBeQuick(r.now):
		l.steer(-1, r) // this says as much as a loss, and comes sooner
	case took > slow && x > nearlyLost && r.protects:
		l.steer(-min(max(l.places-floor, 0), 1), r)
	default:
		l.steer(0.8*x*(lateAnswer-x)+x/4/max(l.places, floor), r)
	}
}

// shouldBeQuick reports whether a backlog has just drained, and no quick answers have followed as
// they do after a queue. Later the limits of other gateways have grown, and may keep answers slow.
func (l *limit) shouldBeQuick(now time.Duration) bool {
	return l.since(l.backlogAt, now) < 3*drainTime && l.since(l.quickAt, now) > memory
}

// lost reports whether the loss is a sign of overload.
func (l *limit) lost(took time.Duration, r reading) bool {
	l.timeout = cmp.Or(l.timeout, took)
	l.timeout += (took - l.timeout) / 8
	if !l.on && r.latency <= l.slowFrom(r.usual) {
		l.changeBacklog(0, r)
		return false
	}
	if l.netLosses++; l.netLosses > l.manyLosses(r.usual) {
		l.netLosses, l.losingAt = l.manyLosses(r.usual), r.now
	}
	if l.changeBacklog(1, r); l.on && !l.retesting(took, r) {
		l.steer(-1, r)
	}
	return true
}

// manyLosses is more than chance or a burst explains.
func (l *limit) manyLosses(u usual) float64 {
	return chanceLosses + burstLosses*u.rate*l.timeout.Seconds()
}

// changeBacklog also starts the limit.
func (l *limit) changeBacklog(by float64, r reading) {
	drained := r.rate * (r.now - l.drainedAt).Seconds()
	if l.on {
		l.lastOnAt = r.now
	} else {
		drained *= drainWhileOff
	}
	l.backlog, l.drainedAt = max(max(l.backlog-drained, 0)+by, 0), r.now
	if l.backlog <= l.manyLosses(r.usual) {
		return
	}
	if l.backlogAt = r.now; !l.on {
		l.on, l.places, l.startedAt, l.refusedAt = true, float64(r.open), r.now, r.now
		l.retest, l.testedAt = retest{}, r.now
		l.held = l.since(l.uselessAt, r.now) < uselessFor && l.hasHistory(r.usual)
	}
}

func (l *limit) steer(by float64, r reading) {
	floor := l.floor(r.usual)
	l.places += by
	switch {
	case l.held || float64(r.open) > floor+1 || l.since(l.backlogAt, r.now) < drainTime:
		l.places = max(l.places, floor)
	case l.places < floor-3:
		l.on, l.uselessAt = false, r.now
	}
}
