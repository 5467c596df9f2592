package load

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnOldReportStaysFaded(t *testing.T) {
	var group Reports
	var r Report
	earlier := Estimator{stepsPerPick: 1}
	group.picks.Store(5)
	group.set(&r, 100)
	assert.InDelta(t, 100, earlier.Others(&r), 0, "a report that is newer than the pick")
	for _, picks := range []uint32{1000, 1 << 31, 3 << 30} {
		group.picks.Store(picks + 5)
		assert.Zero(t, group.NextPick(4).Others(&r), "after %d picks", picks)
	}
}
