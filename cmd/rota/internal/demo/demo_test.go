package demo

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDemoShowsEveryGatewayUnderEveryFault(t *testing.T) {
	var out strings.Builder
	require.NoError(t, Run(t.Context(), &out))
	const result = ` +lost +\d+ of (240|540) +mean +\d+ ms +p99 +\d+ ms\n`
	block := regexp.MustCompile(`\n  plain round robin` + result + `  rota, defaults` + result + `  rota, tuned` + result)
	assert.Len(t, block.FindAllString(out.String(), -1), 5, out.String())
	const served = ` +served +\d+ of 1600 in time +\d+% of the capacity\n`
	assert.Regexp(t, `\n  rota, defaults`+served+`  rota --shed`+served+`  rota, tuned`+served, out.String())
}
