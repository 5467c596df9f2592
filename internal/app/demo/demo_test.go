package demo

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRunChartsEveryPolicyWithoutFailures(t *testing.T) {
	var out strings.Builder
	require.NoError(t, Run(t.Context(), &out))
	assert.Regexp(t, `(?s)atomic\n  A +\d+\.\d%.*  E  [12]\d\.\d%.*peak-ewma`, out.String())
	assert.Contains(t, out.String(), "failed requests: 0\nduplicate IDs: 0")
}

func TestFailuresAndDuplicatesFailTheVerdict(t *testing.T) {
	record := newLedger()
	backend := httptest.NewServer(record.backend("A"))
	defer backend.Close()
	record.failed = load(t.Context(), backend.URL, func(int64) {}) // no proxy, so no IDs
	require.ErrorContains(t, record.verdict(io.Discard), "2400 failed requests")

	record.failed = 0
	for _, path := range []string{"/retried", "/retried", "/another"} {
		request := httptest.NewRequest(http.MethodGet, path, nil)
		request.Header.Set("X-Request-Id", "7")
		record.backend("A")(httptest.NewRecorder(), request)
	}
	assert.ErrorContains(t, record.verdict(io.Discard), "1 duplicate IDs")
}
