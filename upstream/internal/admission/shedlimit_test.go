package admission

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each case has three seconds of answers that are too slow for the limit to leave its floor.
func TestShedLimitLetsGoOnlyIfAnswersGetNoQuicker(t *testing.T) {
	const (
		callersWait = time.Second
		step        = 10 * time.Millisecond
		slow        = 880 * time.Millisecond
	)
	for name, c := range map[string]struct {
		gain time.Duration // of each answer on the one before
		on   bool
	}{
		"a queue drains":           {gain: 1500 * time.Microsecond, on: true},
		"the work is slow":         {},
		"answers gain very little": {gain: 100 * time.Microsecond},
	} {
		t.Run(name, func(t *testing.T) {
			var b shedLimit
			r := reading{took: callersWait, usual: slow, open: 16, normal: 8, now: time.Second}
			for range 100 {
				r.now += step
				b.abandoned(r)
			}
			require.True(t, b.on(r.now))
			for range 300 {
				r.answeredAt, r.now = r.now, r.now+step
				r.usual -= c.gain
				r.took = r.usual
				b.answered(r)
			}
			assert.Equal(t, c.on, b.on(r.now))
		})
	}
}
