package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
)

func backend(t *testing.T, status int) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/slow") {
			<-r.Context().Done()
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// start returns a gateway with 200 routes, and its file. One more has a short timeout.
func start(t *testing.T, canaries []string, backends ...string) (g *gateway, path string) {
	routes := []map[string]string{{"pattern": "/short/", "timeout": "20ms"}}
	for i := range 200 {
		routes = append(routes, map[string]string{"pattern": fmt.Sprintf("/%d/", i), "timeout": fmt.Sprint(20+i, "s")})
	}
	text, err := json.Marshal(map[string]any{"backends": backends, "canaries": canaries, "routes": routes})
	require.NoError(t, err)
	path = filepath.Join(t.TempDir(), "routes.json")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	transport, err := rotahttp.NewTransport(nil, rotahttp.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, transport.Close()) })
	g = &gateway{transport: transport}
	require.NoError(t, g.load(path))
	return g, path
}

func (g *gateway) post(path, canary string) int {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, nil)
	r.Header.Set("X-Canary", canary)
	g.ServeHTTP(w, r)
	return w.Code
}

// lostDuringReloads sends 4,000 POSTs over all routes.
func lostDuringReloads(t *testing.T, g *gateway, path string) int64 {
	var sent, lost atomic.Int64
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for i := sent.Add(1); i <= 4000; i = sent.Add(1) {
				if g.post(fmt.Sprintf("/%d/", i%200), "") != http.StatusOK {
					lost.Add(1)
				}
			}
		})
	}
	reloads := 0
	for ; sent.Load() < 4000; reloads++ {
		assert.NoError(t, g.load(path))
		time.Sleep(10 * time.Millisecond)
	}
	clients.Wait()
	t.Logf("%d POSTs lost, with %d reloads", lost.Load(), reloads)
	return lost.Load()
}

func TestReloadsLoseNothing(t *testing.T) {
	t.Parallel()
	g, path := start(t, []string{backend(t, 202)}, backend(t, 200), backend(t, 200))
	assert.Zero(t, lostDuringReloads(t, g, path))
}

func TestAllRoutesLearnOfABrokenBackendTogether(t *testing.T) {
	t.Parallel()
	lost := func() int64 {
		g, path := start(t, nil, backend(t, 200), backend(t, 200), backend(t, 500))
		return lostDuringReloads(t, g, path)
	}
	// The verdict takes four usual answer times, and a busy machine can make those look long.
	for tries := 1; lost() > 20; tries++ {
		require.Less(t, tries, 5, "a transport for each route would lose about 1,000")
	}
}

func TestCanaryAndTimeout(t *testing.T) {
	t.Parallel()
	g, _ := start(t, []string{backend(t, 202)}, backend(t, 200))
	for range 10 {
		assert.Equal(t, [2]int{200, 202}, [2]int{g.post("/1/", ""), g.post("/1/", "always")})
	}
	assert.Equal(t, 504, g.post("/short/slow", ""))
}

func TestBadFileLeavesTheOldRoutes(t *testing.T) {
	t.Parallel()
	g, path := start(t, nil, backend(t, 200))
	other := backend(t, 202)
	good := fmt.Sprintf(`{"backends": [%q], "health_path": "/", "routes": [{"pattern": "/new/", "timeout": "20s"}]}`, other)
	for cause, edit := range map[string][2]string{
		"unexpected EOF": {"}]}", ""},
		"one object":     {"}]}", "}]}{}"},
		`"timout"`:       {"timeout", "timout"},
		`timeout "20"`:   {"20s", "20"},
		`"new"`:          {"/new/", "new"},
		"listed twice":   {`["`, `["` + other + `", "`},
		"health path":    {`"/"`, `"healthz"`},
	} {
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(good, edit[0], edit[1], 1)), 0o600))
		assert.ErrorContains(t, g.load(path), cause)
		assert.Equal(t, 200, g.post("/1/", ""))
	}
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+good+"\r\n"), 0o600))
	require.NoError(t, g.load(path))
	assert.Equal(t, [2]int{404, 202}, [2]int{g.post("/1/", ""), g.post("/new/", "always")})
}
