package connect

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rota "github.com/rota/rota"
	"github.com/rota/rota/rotahttp/internal/wire"
	"github.com/rota/rota/upstream"
)

type fakeClient struct {
	wire.Client
	closed bool
}

func (c *fakeClient) Close() { c.closed = true }

func TestMemberKeepsItsClientUntilItsURLChanges(t *testing.T) {
	at := func(host string) []upstream.Member[*url.URL] {
		return []upstream.Member[*url.URL]{{ID: "a", Value: &url.URL{Scheme: "http", Host: host}}}
	}
	group, err := upstream.New(at("old"), upstream.Config[*url.URL]{})
	require.NoError(t, err)
	clients := NewClients(func(*url.URL) (wire.Client, error) { return new(fakeClient), nil })
	next := func() *fakeClient {
		lease, err := group.TryAcquire(rota.NoKey)
		require.NoError(t, err)
		defer lease.Done(upstream.Success)
		client, err := clients.For(lease)
		require.NoError(t, err)
		return client.(*fakeClient)
	}
	first := next()
	assert.Same(t, first, next())

	require.NoError(t, group.Update(at("new")))
	second := next()
	assert.False(t, second.closed)

	require.NoError(t, group.Close())
	clients.Wait()
	assert.True(t, first.closed)
	assert.True(t, second.closed)
}

func TestSocketIsRefusedOnlyWithABase(t *testing.T) {
	socket := &url.URL{Scheme: "unix", Path: "/run/app.sock"}
	assert.NoError(t, New(Config{}).Check(socket))
	assert.ErrorContains(t, New(Config{Base: new(http.Transport)}).Check(socket), "is a socket")
}
