package load

import (
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/cacheline"
)

// A Meter measures one member. The zero Meter is ready to use. The fields that every
// attempt touches come first, and share one 64-byte cache line.
type Meter struct {
	// The load is entered - succeeded - leftOtherwise, so an attempt costs one
	// atomic addition at each end, and those additions also count it.
	entered, succeeded, leftOtherwise atomic.Uint64

	latency, sampledAt Stamp
	unanswered         unanswered
	peak               peak
	responses          atomic.Int64
	aside              atomic.Int64
	aliveAt            Stamp
	newestSent         Stamp

	_ [cacheline.Size - 112]byte
}

// EnterFreely is Enter with no limit.
func (m *Meter) EnterFreely() (number uint64) { return m.entered.Add(1) }

// Enter adds one to the load and returns how many have entered so far. It
// refuses if the load is at the limit. A limit of 0 is no limit.
func (m *Meter) Enter(limit int) (number uint64, ok bool) {
	if limit == 0 {
		return m.EnterFreely(), true
	}
	for {
		entered := m.entered.Load()
		if m.stillIn(entered) >= limit {
			return 0, false
		}
		if m.entered.CompareAndSwap(entered, entered+1) {
			return entered + 1, true
		}
	}
}

// Leave takes one from the load.
func (m *Meter) Leave(succeeded bool) {
	if succeeded {
		m.succeeded.Add(1)
	} else {
		m.leftOtherwise.Add(1)
	}
}

// InFlight returns the load. A race can make it too low, but never too high.
func (m *Meter) InFlight() int { return max(m.stillIn(m.entered.Load()), 0) }

// Idle reports whether the load is 0. Unlike InFlight, a race cannot make it say so
// while an attempt is open.
func (m *Meter) Idle() bool {
	left := m.succeeded.Load() + m.leftOtherwise.Load()
	return m.entered.Load() == left
}

func (m *Meter) stillIn(entered uint64) int {
	return int(entered - m.succeeded.Load() - m.leftOtherwise.Load())
}

// Entered returns how many calls of Enter were accepted.
func (m *Meter) Entered() uint64 { return m.entered.Load() }

// Answers returns how many attempts have succeeded, or have responded and not broken off.
func (m *Meter) Answers() int64 { return int64(m.succeeded.Load()) + m.responses.Load() }

// Responded counts an attempt that has begun to answer. It must not also leave as a success.
func (m *Meter) Responded() { m.responses.Add(1) }

// BrokeOff takes back Responded.
func (m *Meter) BrokeOff() { m.responses.Add(-1) }

// SetAside counts leases that wait for no answer, such as streams. A negative number takes them back.
func (m *Meter) SetAside(leases int64) { m.aside.Add(leases) }

// Waiting returns how many leases wait for an answer.
func (m *Meter) Waiting() int { return max(m.InFlight()-int(m.aside.Load()), 0) }

// SetAliveAt records when the member showed by other means that it does not hang.
func (m *Meter) SetAliveAt(now time.Duration) { m.aliveAt.Set(now) }

// AliveAt returns that time.
func (m *Meter) AliveAt() time.Duration { return m.aliveAt.Get() }

// Latency returns a moving average of the time to answer, or 0 before any answer.
func (m *Meter) Latency() time.Duration { return m.latency.Get() }

// NewestAnswered returns the latest time at which an attempt was sent whose answer was timed.
func (m *Meter) NewestAnswered() time.Duration { return m.newestSent.Get() }

// LastAnswerAt returns when an answer was last timed.
func (m *Meter) LastAnswerAt() time.Duration { return m.sampledAt.Get() }

// Reset forgets the unanswered attempts and the peak, for a member that starts again.
func (m *Meter) Reset() {
	m.unanswered.reset()
	m.peak.fadesAt.Set(0)
}

// timingInterval is how long after a timed answer a member's new attempts go untimed. That spares
// most of a busy member's quick answers, and up to half of its slow ones. Its moving average follows
// a change within ten timed answers, which is far sooner than anything acts on it.
const timingInterval = 2500 * time.Microsecond

// A Wait is one attempt's wait for an answer.
type Wait struct {
	SentAt time.Duration
	keyBit uint64

	// Sampled means that the answer should be timed. That takes a second reading
	// of the clock, so a busy member has only some of its answers timed.
	Sampled bool

	// Untracked means that the wait is not counted as unanswered, because it repeats a key that is.
	Untracked bool
}

// An Attempt is what Begin needs to know.
type Attempt struct {
	Probe  bool   // the member is back from ejection
	KeyBit uint64 // one bit chosen by the key, if the key chose the member; otherwise 0
}

// Begin starts a wait.
func (m *Meter) Begin(w *Wait, a Attempt, group *GroupLatency, now time.Duration) {
	w.SentAt, w.keyBit = now, a.KeyBit
	w.Sampled = now-m.sampledAt.Get() >= timingInterval
	w.Untracked = a.KeyBit != 0 && !a.Probe && m.unanswered.repeats(a.KeyBit)
	if !w.Untracked {
		m.unanswered.add(now, a.Probe, group)
		m.peak.resumeWait(now)
	}
}

// Undo takes back Begin, for an attempt that needs no answer after all.
func (m *Meter) Undo(w Wait) {
	if !w.Untracked {
		m.stopPeakWait(w.SentAt)
		m.unanswered.remove(w)
	}
}

// Answered records a sign of life from the member.
func (m *Meter) Answered() { m.unanswered.reset() }

// Sample records the latency of an answer.
func (m *Meter) Sample(w Wait, now time.Duration) {
	m.sampledAt.Set(now)
	m.newestSent.raise(w.SentAt)
	m.latency.average(now - w.SentAt)
}

// Failed ends a wait with a failure, which no longer counts as unanswered.
func (m *Meter) Failed(w Wait) {
	m.stopPeakWait(w.SentAt)
	if !w.Untracked {
		m.unanswered.remove(w)
	}
}

// Canceled ends a wait that the caller gave up. The attempt stays unanswered. If
// the caller gave up before an answer was due, it is no evidence of a hang, and
// so it cannot be the test attempt.
func (m *Meter) Canceled(w Wait, answerWasDue bool) {
	m.stopPeakWait(w.SentAt)
	if !answerWasDue {
		m.unanswered.testAttemptSentAt.CompareAndSwap(w.SentAt, 0)
	}
}
