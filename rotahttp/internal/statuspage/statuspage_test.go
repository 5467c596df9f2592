package statuspage

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/upstream"
)

func TestSharesCountOnlyRecentPicks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShares(nil)
		after := func(a, b uint64) [2]float64 {
			time.Sleep(sampleEvery)
			report := s.report(func() []upstream.Stats { return []upstream.Stats{{ID: "a", Picks: a}, {ID: "b", Picks: b}} })
			return [2]float64{report.Backends[0].SharePercent, report.Backends[1].SharePercent}
		}
		assert.Equal(t, [2]float64{75, 25}, after(30, 10))
		assert.Equal(t, [2]float64{0, 100}, after(30, 20))
	})
}
