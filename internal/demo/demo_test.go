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

func TestRunChartsEveryPickerWithoutFailures(t *testing.T) {
	var out strings.Builder
	require.NoError(t, Run(t.Context(), &out))
	assert.Regexp(t, `(?s)atomic\n  A  1\d\.\d%.*  E  1\d\.\d%.*hash`, out.String())
	assert.Contains(t, out.String(), "failed requests: 0\nduplicate IDs: 0")
}

func TestFailuresAndDuplicatesFailTheVerdict(t *testing.T) {
	record := newLedger()
	backend := httptest.NewServer(record.backend("A"))
	defer backend.Close()
	record.failed = load(t.Context(), backend.URL, func(int64) {}) // no proxy, so no IDs
	require.ErrorContains(t, record.verdict(io.Discard), "2400 failed requests")

	record.failed = 0
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.Header.Set("X-Request-Id", "7")
	for range 2 {
		record.backend("A")(httptest.NewRecorder(), request)
	}
	assert.ErrorContains(t, record.verdict(io.Discard), "1 duplicate IDs")
}
