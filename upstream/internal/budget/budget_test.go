package budget

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBudgetIsAShareOfTheLastTenSeconds(t *testing.T) {
	var traffic Traffic
	b := Budget{ratio: 0.25, perSecond: 1}
	spendAll := func(now time.Duration) (n int) {
		for b.Spend(&traffic, now) {
			n++
		}
		return n
	}
	for number := range uint64(320) {
		traffic.Attempt(number, time.Second)
		if number < 40 {
			traffic.Extra(time.Second)
		}
	}
	assert.Equal(t, 280/4+10, spendAll(time.Second))
	b.Refund(time.Second)
	assert.Equal(t, 1, spendAll(10*time.Second))
	assert.Equal(t, 10-1, spendAll(11*time.Second))
}
