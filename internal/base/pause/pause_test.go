package pause

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBackoffDoublesUpToItsLimitAndStartsAgain(t *testing.T) {
	b := Backoff{First: 100, Longest: 500}
	for range 100 {
		for _, longest := range []time.Duration{100, 200, 400, 500, 500} {
			wait := b.Next()
			assert.GreaterOrEqual(t, wait, longest/2)
			assert.LessOrEqual(t, wait, longest)
		}
		b.Reset()
	}
}
