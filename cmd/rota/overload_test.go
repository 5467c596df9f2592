//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/app/faults"
	"github.com/rota/rota/internal/testrig/testserver"
)

// overloaded runs the command at twice the capacity of its backends.
func overloaded(t *testing.T, flags ...string) (p *process, result faults.Goodput) {
	testserver.Soak(t)
	overload := faults.Overload{Work: 40 * time.Millisecond, Patience: 500 * time.Millisecond, Length: 10 * time.Second}
	result, err := overload.Measure(t.Context(), func(backends []string) (string, func(), error) {
		p = startProxy(t, append(flags, backends...)...)
		return p.address, func() {}, nil
	})
	require.NoError(t, err)
	t.Logf("served %.0f%% of the capacity", 100*result.Share)
	return p, result
}

// A queue that serves in order of arrival reaches about 10% here, all of it at the start.
// The bound leaves room for a busy machine.
func TestOverloadIsServedUnderMaxInFlightAlone(t *testing.T) {
	_, result := overloaded(t, "--max-in-flight", "2")
	assert.Greater(t, result.Share, 0.5)
}

func TestOverloadIsShedAndCountedWithFewWarnings(t *testing.T) {
	p, result := overloaded(t, "--shed", "--status", "0", "--access-log")
	assert.Greater(t, result.Share, 0.3)
	output, err := os.ReadFile(p.output)
	require.NoError(t, err)
	refused := strings.Count(string(output), " status=503 ")
	assert.Greater(t, refused, 100)
	assert.Equal(t, 1, strings.Count(string(output), `level=WARN msg="shedding`))
	assert.Less(t, strings.Count(string(output), "level=WARN"), refused/10)

	status := p.await(`status page" url=(\S+)`)
	var report struct{ Shed int }
	require.NoError(t, json.Unmarshal([]byte(get(t, status+"/status.json")), &report))
	assert.InEpsilon(t, refused, report.Shed, 0.1, "each refusal counts once")
	assert.Contains(t, get(t, status+"/metrics"), fmt.Sprintf("rota_group_shed_total{group=\"proxy\"} %d\n", report.Shed))
}

func TestLimitFromTheFileFillsTheQueueAndIsShown(t *testing.T) {
	t.Parallel()
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(hung.Close)
	file := filepath.Join(t.TempDir(), "backends.txt")
	require.NoError(t, os.WriteFile(file, []byte(hung.URL+" max-in-flight=2"), 0o600))
	p := startProxy(t, "--backends", file, "--max-queue", "1", "--status", "0")
	status := p.await(`status page" url=(\S+)`)

	const request = "GET / HTTP/1.1\r\nHost: x\r\n\r\n"
	for range 3 {
		p.dial(request)
	}
	require.Eventually(t, func() bool { return strings.Contains(get(t, status+"/status.json"), `"queued":1`) }, 20*time.Second, 5*time.Millisecond)
	response, err := http.ReadResponse(bufio.NewReader(p.dial(request)), nil)
	require.NoError(t, err)
	assert.Equal(t, http.StatusServiceUnavailable, response.StatusCode)
	assert.Contains(t, get(t, status+"/metrics"), `rota_member_limit{group="proxy",member="`+hung.URL+`"} 2`+"\n")
}
