package demo

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDemoShowsRotaLosingFewerRequests(t *testing.T) {
	var out strings.Builder
	require.NoError(t, Run(t.Context(), &out))
	assert.Equal(t, 15, strings.Count(out.String(), "p99"), "five faults and three gateways")
	for _, fault := range []string{"dies", "answers only 503"} {
		found := regexp.MustCompile(fault + `\n +plain round robin +lost +(\d+) of 240.*\n +rota, defaults +lost +(\d+) of 240`).FindStringSubmatch(out.String())
		require.NotNil(t, found, out.String())
		plain, _ := strconv.Atoi(found[1])
		ours, _ := strconv.Atoi(found[2])
		assert.GreaterOrEqual(t, plain, 55, "a quarter of the requests go to the bad backend")
		assert.Less(t, ours, plain/2)
	}
}
