package compare

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/upstream"
)

func TestPoliciesThatWatchLoadHaveShorterTails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := []Result{{Policy: upstream.Atomic}, {Policy: upstream.LeastLoaded}, {Policy: upstream.PeakEWMA}}
		for i := range results {
			require.NoError(t, results[i].simulate(t.Context(), 20*time.Second))
		}
		assert.Greater(t, results[0].TailMS, 1.5*results[1].TailMS)
		assert.Greater(t, results[1].TailMS, results[2].TailMS)
	})
}
