package health

import (
	"math"
	"slices"
	"time"
)

type cause int

const (
	notEjected cause = iota
	unreachable
	failing
	silent
)

type ejection struct {
	cause  cause
	reason string
	until  time.Duration
}

// backoff makes repeated ejections longer.
type backoff struct {
	doublings  int // of the next ejection
	returnedAt time.Duration
}

// backoffDecayPeriod is how long a member must stay in rotation to undo one
// doubling. A member that fails more often than this stays out longer each time.
const backoffDecayPeriod = time.Minute

// next returns the length of an ejection that starts now.
func (b *backoff) next(base, longest, now time.Duration) time.Duration {
	b.doublings = max(b.doublings-int((now-b.returnedAt)/backoffDecayPeriod), 0)
	length := math.Ldexp(float64(base), b.doublings)
	if length < float64(longest) {
		b.doublings++
	}
	return time.Duration(min(length, float64(longest), math.MaxInt64/4))
}

// eject takes m out of rotation, if the cap allows.
func (t *Tracker) eject(m *Member, why cause, reason string, now time.Duration) {
	if why.capped() && !t.HasRoom() {
		return
	}
	if why == unreachable {
		reason = "unreachable: " + reason
	}
	// The jitter keeps a fleet of gateways from all probing at the same moment.
	length := float64(m.backoff.next(t.cfg.Base, t.cfg.Max, now)) * (1 - t.cfg.Random()/5)
	m.ejection = ejection{why, reason, now + time.Duration(length)}
	m.ejections++
	t.ejected = append(t.ejected, m)
	t.updateState(m, reason)
}

// readmit ends m's ejection, if it has one, and sets it probing.
func (t *Tracker) readmit(m *Member, reason string, now time.Duration) {
	i := slices.Index(t.ejected, m)
	if i < 0 {
		return
	}
	t.ejected = slices.Delete(t.ejected, i, i+1)
	m.ejection, m.probing, m.backoff.returnedAt = ejection{}, true, now
	m.forgetEvidence()
	t.updateState(m, reason)
}

// Advance ends the ejections whose time is up. It returns when the next one ends,
// or 0 if there is none.
func (t *Tracker) Advance(now time.Duration) (next time.Duration) {
	for _, m := range slices.Clone(t.ejected) {
		if until := m.ejection.until; until <= now {
			t.readmit(m, "its ejection is over", now)
		} else if next == 0 || until < next {
			next = until
		}
	}
	return next
}
