package discovery_test

import (
	"context"
	"errors"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/upstream"
)

func TestFailedReadingShowsNoPasswordOrQuery(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	w := startWatch(t, func(context.Context) ([]upstream.Member[*url.URL], error) {
		if broken.Swap(true) {
			return nil, errors.New(`Get "http://me:secret@registry/list?token=secret": EOF`)
		}
		return []upstream.Member[*url.URL]{{ID: "a"}}, nil
	}, "")
	const want = `Get "http://...@registry/list?...": EOF`
	assert.EqualError(t, w.Refresh(), want)
	assert.Equal(t, want, w.group.ListStats().Error)
	assert.Equal(t, 1, w.logged("registry"))
	assert.Zero(t, w.logged("secret"))
}

func TestRefusedAddressShowsNoPasswordOrQuery(t *testing.T) {
	t.Parallel()
	for _, address := range []string{"http://me:secret@a:bad", "http://me:secret/x@a:bad", "http://me:se@secret@a:bad", "http://a:bad?token=secret"} {
		_, inFile := read(t, discovery.File(saved(t, address)))
		_, asOption := read(t, discovery.File(saved(t, "a:1 "+address)))
		_, inDNS := read(t, discovery.DNS(address, nil))
		asServer := discovery.Kubernetes(discovery.KubernetesConfig{Namespace: "a", Service: "b", Server: address})(t.Context(), nil)
		for _, err := range []error{inFile, asOption, inDNS, asServer} {
			require.Error(t, err)
			assert.NotContains(t, err.Error(), "secret")
		}
	}
}
