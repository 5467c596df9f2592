package loadreport

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/protocol/orca"
	"github.com/rota/rota/upstream"
)

func TestAskLeavesTheCallersHeaderAlone(t *testing.T) {
	reader, err := NewReader(upstream.ShortestQueue, "waiting", nil)
	require.NoError(t, err)
	callers := http.Header{"Accept": {"*/*"}}
	out := &http.Request{Header: callers}
	reader.Ask(out)
	assert.Equal(t, http.Header{"Accept": {"*/*"}, orca.FormatHeader: {"TEXT"}}, out.Header)
	assert.Len(t, callers, 1)
}

func TestPolicyThatUsesNoReportsAsksForNone(t *testing.T) {
	reader, err := NewReader(upstream.Config[any]{}.Policy, "", nil)
	require.NoError(t, err)
	out := new(http.Request)
	reader.Ask(out)
	assert.Nil(t, reader)
	assert.Nil(t, out.Header)
}
