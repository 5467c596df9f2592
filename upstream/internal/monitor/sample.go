package monitor

import "time"

// A member is judged by comparison with peers that work, and idle backups or other zones
// show nothing. This file decides when they get a sample of a failing member's work.

const (
	// A sample of backups begins after this many failures, and one of other zones after half as many.
	failuresBeforeSample = 10
	// Above this rate a member mostly fails. It is well clear of one half, so that
	// a client who sends half of the traffic does not reach it by chance.
	mostlyFails = 2.0 / 3
	// Below this rate no member is ejected, so there is nothing to compare.
	leastSampledRate = 0.1
	// A sample lasts for this many failures, which is enough for any comparison.
	failuresPerSample = 32
	// The pause after a sample that ejected nobody doubles between these two.
	firstSamplePause, longestSamplePause = 2 * time.Second, 30 * time.Second
)

// recentResults are a member's recent results, from one of its failures on.
type recentResults struct {
	failures, run                   int
	answersAtStart, answersAtLatest int64
}

// add counts a failure, and returns the rate of failures.
func (d *recentResults) add(answers int64) (rate float64) {
	rateWith := func(failures int) float64 {
		return float64(failures) / float64(int64(failures)+max(answers-d.answersAtStart, 0))
	}
	if d.failures == 0 || d.failures >= 4*failuresPerSample || rateWith(d.failures+1) < leastSampledRate {
		*d = recentResults{answersAtStart: answers}
	}
	if answers > d.answersAtLatest {
		d.run = 0
	}
	d.failures, d.run, d.answersAtLatest = d.failures+1, d.run+1, answers
	return rateWith(d.failures)
}

// A sampler limits the work that is sent to the next tier for comparison. If that does no
// better, the work itself is at fault, and it should stay where it is.
type sampler struct {
	failures           int // in this sample
	pause, pausedUntil time.Duration
}

func (s *sampler) allow(now time.Duration) bool {
	if now < s.pausedUntil {
		return false
	}
	if s.failures++; s.failures == failuresPerSample {
		if now-s.pausedUntil > time.Minute {
			s.pause = 0
		}
		s.pause = min(max(2*s.pause, firstSamplePause), longestSamplePause)
		s.failures, s.pausedUntil = 0, now+s.pause
	}
	return true
}

// sampleIfDue follows a failure of a healthy member. It needs m.mu.
func (m *Monitor) sampleIfDue(r *record, now time.Duration) {
	d := &r.recent
	rate, peers := d.add(r.node.Meter.Answers()), m.Router.PeersOf(r.node, now)
	var requests int32
	switch {
	case !peers.NextTier || rate < leastSampledRate:
		return
	case d.run >= failuresBeforeSample, d.failures >= 2*failuresBeforeSample && rate > mostlyFails:
		requests = int32(1 - d.failures%2) // a few successes elsewhere are proof enough
	case peers.OtherZone && d.failures >= failuresBeforeSample/2, peers.Alone && d.failures >= failuresBeforeSample:
		requests = int32(1/rate + 0.5) // as many as its own attempts
	default:
		return
	}
	if m.sampler.allow(now) && requests > 0 {
		r.node.Divert(requests)
	}
}
