package sticky

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/upstream"
)

// twoMembers is a group whose sessions always may move.
type twoMembers struct{}

func (twoMembers) Revision() uint64                            { return 1 }
func (twoMembers) SessionMoves(*upstream.Session, string) bool { return true }
func (twoMembers) Members() []upstream.Member[*url.URL] {
	return []upstream.Member[*url.URL]{{ID: "a"}, {ID: "b"}}
}

func TestCookiesThatAreSetNameTheMember(t *testing.T) {
	cookies, r := New(Config{Name: "s"}, twoMembers{}, noZone, anyBackend), httptest.NewRequest(http.MethodGet, "/", nil)
	session, response := cookies.SessionOf(r, r, netip.Addr{}), new(http.Response)
	require.True(t, cookies.Due(&session, r, "b", http.StatusOK))
	cookies.Set(&session, r, "b", response, false)
	assert.Equal(t, "private", response.Header.Get("Cache-Control"))

	for _, cookie := range response.Cookies() {
		r.AddCookie(cookie)
	}
	session = cookies.SessionOf(r, r, netip.Addr{})
	assert.Equal(t, "b", session.Member)
	assert.False(t, cookies.Due(&session, r, "b", http.StatusOK))
	assert.False(t, cookies.Due(&session, r, "a", http.StatusTooManyRequests))
	assert.True(t, cookies.Due(&session, r, "a", http.StatusOK))
}

func TestSharedResponseGetsNoCookie(t *testing.T) {
	response := &http.Response{Header: http.Header{"Cache-Control": {"max-age=60"}}}
	New(Config{Name: "s"}, twoMembers{}, noZone, anyBackend).Set(new(Session), httptest.NewRequest(http.MethodGet, "/", nil), "a", response, false)
	assert.Equal(t, http.Header{"Cache-Control": {"max-age=60"}}, response.Header)
}

func anyBackend(*http.Request, backend) bool { return true }

func noZone() string { return "" }
