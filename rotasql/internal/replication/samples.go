package replication

import (
	"slices"
	"time"
)

// A sample is a position that has every write committed before a time.
type sample struct {
	position position
	commits  string
	at       time.Time
}

// samples are those of all primaries so far, oldest first.
type samples []*sample

// With so many, half of the older half are dropped. A replica of any lag then finds one that is
// about as old as its lag.
const maxSamples = 256

// add records a primary's answer to a question from the given time, and returns its sample.
func (all *samples) add(a Answer, askedAt time.Time) *sample {
	s := *all
	if n := len(s); n > 0 && s[n-1].commits == a.commits {
		s[n-1].at = askedAt
		return s[n-1]
	}
	if len(s) == maxSamples {
		for i := 1; i < maxSamples/2; i += 2 {
			s[i] = nil
		}
		s = slices.DeleteFunc(s, func(dropped *sample) bool { return dropped == nil })
	}
	s = append(s, &sample{a.position, a.commits, askedAt})
	*all = s
	return s[len(s)-1]
}

// newestIn returns the newest sample that a position includes, or nil. It considers was too, which
// may be nil or dropped. A replica can go back, as when it is rebuilt.
func (all samples) newestIn(p position, was *sample) *sample {
	if p == nil {
		return nil
	}
	if was != nil && !p.includes(was.position) {
		was = nil
	}
	for _, s := range slices.Backward(all) {
		if was != nil && !s.at.After(was.at) {
			break
		}
		if p.includes(s.position) {
			return s
		}
	}
	return was
}
