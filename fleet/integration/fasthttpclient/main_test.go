package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"

	"github.com/rota/rota/upstream"
)

func serve(t *testing.T, status int) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
	t.Cleanup(server.Close)
	return server
}

func statuses(t *testing.T, servers ...*httptest.Server) []string {
	var addresses []string
	for _, server := range servers {
		addresses = append(addresses, server.Listener.Addr().String())
	}
	var out strings.Builder
	require.NoError(t, run(t.Context(), "/", addresses, &out))
	return strings.Fields(out.String())
}

func TestRequestsAreSharedAndNotFoundIsAnAnswer(t *testing.T) {
	assert.ElementsMatch(t, []string{"200", "200", "404", "404"}, statuses(t, serve(t, 200), serve(t, 404)))
}

func TestDeadFailingAndBusyServersCostNoRequest(t *testing.T) {
	good, failing, busy, dead := serve(t, 200), serve(t, 503), serve(t, 429), serve(t, 200)
	dead.Close()
	assert.Equal(t, []string{"200", "200", "200", "200"}, statuses(t, good, failing, busy, dead))
}

func TestAWriteThatMayHaveArrivedIsNotSentAgain(t *testing.T) {
	dead := serve(t, 200)
	dead.Close()
	breaks := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer breaks.Close()
	backup := serve(t, 200)
	for first, mayRun := range map[*httptest.Server]bool{
		dead: false, serve(t, 429): false, serve(t, 503): false,
		breaks: true, serve(t, 502): true, serve(t, 504): true,
	} {
		for _, method := range []string{"GET", "PUT", "DELETE", "POST"} {
			var members []upstream.Member[*fasthttp.HostClient]
			for i, server := range []*httptest.Server{first, backup} {
				client := &fasthttp.HostClient{Addr: server.Listener.Addr().String(), MaxIdemponentCallAttempts: 1}
				members = append(members, upstream.Member[*fasthttp.HostClient]{ID: client.Addr, Value: client, Priority: i})
			}
			group, err := upstream.New(members, upstream.Config[*fasthttp.HostClient]{})
			require.NoError(t, err)
			err = send(t.Context(), group, method, "/", nil, new(fasthttp.Response))
			assert.Equal(t, mayRun && method != "GET", err != nil, "%s: %v", method, err)
			require.NoError(t, group.Close())
		}
	}
}

func TestReadsSurviveClosedIdleConnections(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
		conn.Close()
	}))
	defer server.Close()
	var out strings.Builder
	require.NoError(t, run(t.Context(), "/", []string{server.Listener.Addr().String()}, &out))
	assert.Equal(t, strings.Repeat("200 ok\n", 4), out.String())
}
