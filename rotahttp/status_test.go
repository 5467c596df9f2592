package rotahttp_test

import (
	"encoding/json"
	"errors"
	"html"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

func TestStatusShowsEachLimitAndWhy(t *testing.T) {
	t.Parallel()
	group, err := upstream.New([]upstream.Member[int]{{ID: "a", MaxInFlight: 37}, {ID: "b"}}, upstream.Config[int]{})
	require.NoError(t, err)
	defer group.Close()
	read := func(path string) string {
		page := httptest.NewRecorder()
		rotahttp.StatusHandler(group).ServeHTTP(page, httptest.NewRequest(http.MethodGet, path, nil))
		return page.Body.String()
	}
	why := group.Stats()[0].LimitReason
	require.NotEmpty(t, why)

	var report struct{ Backends []map[string]any }
	require.NoError(t, json.Unmarshal([]byte(read("/status.json")), &report))
	assert.Subset(t, report.Backends[0], map[string]any{"limit": 37.0, "limit_reason": why})
	assert.Subset(t, report.Backends[1], map[string]any{"limit": nil, "limit_reason": ""})
	assert.Contains(t, read("/status.json"), `"shed":0,"shedding":false`)
	assert.Contains(t, html.UnescapeString(read("/")), "37 <small>"+why+"</small>")
}

func TestStatusExplainsFailuresIdleBackendsAndAStaleList(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		group, err := upstream.New([]upstream.Member[int]{
			{ID: "a", Name: "<u>pod", Zone: "<u>here", MaxInFlight: 1}, {ID: "b", Zone: "there"}, {ID: "c", Priority: 1},
		}, upstream.Config[int]{Zone: "<u>here", Ejection: upstream.Ejection{Disabled: true}})
		require.NoError(t, err)
		defer group.Close()
		read := func(path string) string {
			page := httptest.NewRecorder()
			rotahttp.StatusHandler(group).ServeHTTP(page, httptest.NewRequest(http.MethodGet, path, nil))
			return page.Body.String()
		}
		assert.NotRegexp(t, "stale|Last error", read("/"))
		assert.NotRegexp(t, "stale_since|last_error_at", read("/status.json"))

		time.Sleep(time.Minute)
		failed, _ := group.TryAcquire(rota.NoKey)
		failed.SetError(errors.New("<u>bad"))
		failed.Done(upstream.Failure)
		group.SetListError(errors.New("<u>gone"))
		held, _ := group.AcquireSession(t.Context(), &upstream.Session{Member: "a"})
		defer held.Done(upstream.Success)
		time.Sleep(5 * time.Second)

		page := read("/")
		assert.NotContains(t, page, "<u>")
		for _, want := range []string{
			"<u>pod", "zone <u>here", "<b>full</b>", "<b>in another zone</b>", "<b>a backup</b>",
			"Last error, 5s ago: <u>bad", "is 1m5s old", "failing for 5s: <u>gone",
		} {
			assert.Contains(t, html.UnescapeString(page), want)
		}
		var report struct {
			Backends []map[string]any
			List     map[string]any
		}
		require.NoError(t, json.Unmarshal([]byte(read("/status.json")), &report))
		ago := func(d time.Duration) string { return time.Now().Add(-d).Format(time.RFC3339) }
		assert.Subset(t, report.Backends[0], map[string]any{
			"name": "<u>pod", "zone": "<u>here", "idle": "full", "last_error": "<u>bad", "last_error_at": ago(5 * time.Second),
		})
		assert.Equal(t, map[string]any{"updated_at": ago(65 * time.Second), "stale_since": ago(5 * time.Second), "error": "<u>gone"}, report.List)
	})
}

// A gRPC client's group has no list until its first call, and that call is not refused.
func TestStatusTellsAnEmptyListFromNoneYet(t *testing.T) {
	t.Parallel()
	group, err := upstream.New(nil, upstream.Config[int]{})
	require.NoError(t, err)
	defer group.Close()
	read := func() string {
		page := httptest.NewRecorder()
		rotahttp.StatusHandler(group).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
		return page.Body.String()
	}
	assert.Contains(t, read(), "No list of backends has come yet")
	assert.NotContains(t, read(), "every request is refused")
	require.NoError(t, group.Update(nil))
	assert.Contains(t, read(), "every request is refused")
}

func TestStatusShowsCallersThatGaveUp(t *testing.T) {
	t.Parallel()
	group, err := upstream.New([]upstream.Member[int]{{ID: "a"}}, upstream.Config[int]{})
	require.NoError(t, err)
	defer group.Close()
	lease, err := group.TryAcquire(rota.NoKey)
	require.NoError(t, err)
	lease.Done(upstream.Canceled)
	for path, want := range map[string]string{"/": "callers gave up on 1", "/status.json": `"abandoned": ?1`} {
		page := httptest.NewRecorder()
		rotahttp.StatusHandler(group).ServeHTTP(page, httptest.NewRequest(http.MethodGet, path, nil))
		assert.Regexp(t, want, page.Body.String())
	}
}

func TestCombinedStatusShowsEachGroupAndTheChecksOfADrainingBackend(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, answer(200)), serve(t, answer(500))), config{HealthPath: "/"})
	require.NoError(t, r.Group().Drain("0"))
	require.NoError(t, r.Group().Drain("1"))
	eventually(t, func() bool { return r.stat(0).LastCheck == "passed" && r.stat(1).LastCheck == "failed" })
	other, err := upstream.New([]upstream.Member[int]{{ID: "db"}}, upstream.Config[int]{})
	require.NoError(t, err)
	defer other.Close()
	page := rotahttp.CombineStatus(map[string]http.Handler{"web": r.StatusHandler(), "<sql>": rotahttp.StatusHandler(other)})

	html := assert.HTTPBody(page.ServeHTTP, http.MethodGet, "/", nil)
	assert.Regexp(t, `(?s)&lt;sql&gt;: 1 of 1.*web: 0 of 2.*last check passed.*last check failed.*</html>`, html)
	assert.Regexp(t, `^{"groups":\[{"name":".u003csql.u003e","healthy":1,.*{"name":"web",.*"last_check":"failed"`, assert.HTTPBody(page.ServeHTTP, http.MethodGet, "/status.json", nil))
	assert.Panics(t, func() { rotahttp.CombineStatus(map[string]http.Handler{"web": http.NotFoundHandler()}) })
}
