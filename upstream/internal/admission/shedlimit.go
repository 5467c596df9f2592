package admission

import "time"

// A shedLimit is a limit on a whole group's open attempts: those that are sent and not yet
// answered. It stays off until answers have grown slow and callers give up on most attempts.
// It then aims for quicker answers, and lets go if that does not work.
type shedLimit struct {
	attempts    float64       // 0 is off
	callersWait time.Duration // after which callers have been giving up
	lost        float64       // the recent share of attempts that were abandoned while answers were slow

	slowLatency time.Duration // of answers at slowSince

	calmAt, refusedAt, slowSince, mistakeAt time.Duration
}

// Shares of attempts that are lost.
const (
	negligibleLoss = 0.01
	calmLoss       = 0.25
	overloadLoss   = 0.6
)

// Times, in units of the time that callers wait.
const (
	longestBurst   = 0.3 // the loss must last this long
	aimedLatency   = 0.4
	needlessAfter  = 5   // it lets go after this long with no refusal,
	uselessAfter   = 2   // or if answers get no quicker for this long at the normal load,
	afterMistake   = 30  // and in that case stays off for this long
	answersStopped = 1.5 // a longer gap between answers is no evidence of being useless
)

// A reading is the group's state when an attempt ends.
type reading struct {
	took       time.Duration // by that attempt
	usual      time.Duration // by recent answers
	calm       time.Duration // by answers while there was no overload; 0 if that is not known yet
	answeredAt time.Duration // the latest before it
	open       int
	normal     float64 // open attempts, while there was no overload
	now        time.Duration
}

func (b *shedLimit) since(then, now time.Duration) float64 {
	return float64(now-then) / float64(b.callersWait)
}

// idle reports whether answers cannot change anything.
func (b *shedLimit) idle() bool { return b.attempts == 0 && b.lost < negligibleLoss }

func (b *shedLimit) on(now time.Duration) bool {
	if b.attempts > 0 && b.since(b.refusedAt, now) > needlessAfter {
		b.attempts = 0
	}
	return b.attempts > 0
}

// admits always admits twice the normal load.
func (b *shedLimit) admits(open int, normal float64, now time.Duration) bool {
	if !b.on(now) || float64(open) < max(b.attempts, 2*normal) {
		return true
	}
	b.refusedAt = now
	return false
}

func (b *shedLimit) answered(r reading) {
	b.lost -= b.lost / 16
	b.react(r)
}

// abandoned reports whether answers have stopped although the limit is on. Even the normal
// load may then be too much.
func (b *shedLimit) abandoned(r reading) (stalled bool) {
	if r.took <= 0 || r.took < r.usual*9/10 { // the caller left before an answer was due
		return false
	}
	if b.idle() {
		b.calmAt = r.now
	}
	// A queue makes answers slow before it makes them too late. A stall or a bad client does not.
	if r.usual == 0 || r.usual > r.took/2 && r.usual > r.calm*13/10 {
		b.lost += (1 - b.lost) / 16
	}
	switch {
	case b.callersWait == 0:
		b.callersWait = r.took
	case b.attempts == 0:
		b.callersWait += (r.took - b.callersWait) / 8
	default:
		stalled = b.since(r.answeredAt, r.now) > 1
	}
	b.react(r)
	return stalled
}

func (b *shedLimit) react(r reading) {
	switch {
	case b.attempts > 0:
		b.adjust(r)
	case b.lost < calmLoss:
		b.calmAt = r.now
	case b.lost < overloadLoss, b.since(b.calmAt, r.now) < longestBurst:
	case b.mistakeAt != 0 && b.since(b.mistakeAt, r.now) < afterMistake && b.since(r.answeredAt, r.now) < 1:
		b.mistakeAt = r.now // it stays off, unless answers stop altogether
	default:
		b.attempts, b.refusedAt = float64(max(r.open, 1)), r.now
		b.slowSince, b.slowLatency = r.now, r.usual
	}
}

// adjust also adds half a place for each round of answers, which evens out the shares of
// gateways. A limit that is not half used does not grow.
func (b *shedLimit) adjust(r reading) {
	step := max(1-float64(r.took)/(aimedLatency*float64(b.callersWait)), -1) + 0.5/max(b.attempts, 1)
	if r.took > b.callersWait*9/10 { // its place was wasted, and it hides a queue of unknown length
		step = -2
	}
	if step < 0 || float64(2*r.open) > b.attempts {
		b.attempts = max(b.attempts+step, r.normal/2, 0.5)
	}
	quicker := r.usual < b.slowLatency*3/4 // a long queue takes some seconds to drain
	if quicker || b.attempts > max(r.normal, 1) || b.since(r.answeredAt, r.now) > answersStopped {
		b.slowSince, b.slowLatency = r.now, r.usual
	}
	if b.since(b.slowSince, r.now) > uselessAfter { // this is no queue
		b.attempts, b.mistakeAt = 0, r.now
	}
}
