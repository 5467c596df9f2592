package discovery_test

import (
	"context"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/discovery"
	"github.com/rota/rota/internal/testrig/dnstest"
	"github.com/rota/rota/upstream"
)

func TestDNSGrowsTheListAndAFailureKeepsIt(t *testing.T) {
	t.Parallel()
	dns := dnstest.Start(t)
	dns.Set("api.test.", dnstest.IP("127.0.0.2"))
	w := startWatch(t, discovery.DNS("api.test.:8080", dns.Resolver()), "")
	assert.Equal(t, "127.0.0.2:8080", w.ids())

	dns.Set("api.test.", dnstest.IP("::1"), dnstest.IP("127.0.0.2"), dnstest.IP("127.0.0.2"))
	eventually(t, func() bool { return w.ids() == "127.0.0.2:8080 [::1]:8080" })
	dns.Set("api.test.")
	eventually(t, func() bool { return w.logged("keeping the last good list") > 0 })

	counts := map[string]int{}
	for range 100 {
		require.NoError(t, w.group.Do(t.Context(), rota.NoKey, func(_ context.Context, u *url.URL) (upstream.Outcome, error) {
			counts[u.Host]++
			return upstream.Success, nil
		}))
	}
	assert.Equal(t, map[string]int{"127.0.0.2:8080": 50, "[::1]:8080": 50}, counts)
}

func TestSRVGivesPortsPrioritiesAndWeights(t *testing.T) {
	t.Parallel()
	dns := dnstest.Start(t)
	dns.Set("a.test.", dnstest.IP("127.0.0.2"))
	dns.Set("b.test.", dnstest.IP("127.0.0.3"))
	dns.Set("_api._tcp.test.", dnstest.SRV(10, 0, 81, "a.test."), dnstest.SRV(10, 1, 82, "a.test."),
		dnstest.SRV(20, 5, 83, "b.test."), dnstest.SRV(10, 1, 84, "gone.test."))
	source := discovery.SRV("https://_api._tcp.test.", dns.Resolver())
	list, err := read(t, source)
	require.NoError(t, err)
	assert.Equal(t, []string{"https://127.0.0.2:81 1/10", "https://127.0.0.2:82 100/10", "https://127.0.0.3:83 500/20"}, list)

	dns.Set("a.test.", dnstest.IP("127.0.0.2"), dnstest.IP("::1"))
	dns.Set("b.test.")
	list, err = read(t, source)
	require.NoError(t, err)
	assert.Subset(t, list, []string{"https://127.0.0.2:82 100/10", "https://[::1]:82 100/10", "https://127.0.0.3:83 1000/20"},
		"two addresses share a weight, and a target that fails keeps its address")

	dns.Set("_api._tcp.test.", dnstest.SRV(20, 5, 83, "b.test."))
	_, err = read(t, source)
	assert.ErrorContains(t, err, "b.test.")
}

func TestSRVRecordsForOneAddressAddTheirWeights(t *testing.T) {
	t.Parallel()
	dns := dnstest.Start(t)
	dns.Set("a.test.", dnstest.IP("127.0.0.2"))
	dns.Set("alias.test.", dnstest.IP("127.0.0.2"))
	dns.Set("_api._tcp.test.", dnstest.SRV(20, 9, 80, "a.test."), dnstest.SRV(10, 1, 80, "a.test."), dnstest.SRV(10, 2, 80, "alias.test."))
	list, err := read(t, discovery.SRV("_api._tcp.test.", dns.Resolver()))
	require.NoError(t, err)
	assert.Equal(t, []string{"http://127.0.0.2:80 3/10"}, list)
}

func TestSRVSurvivesBadRecordsAndALostPacket(t *testing.T) {
	t.Parallel()
	dns := dnstest.Start(t)
	dns.Set("a.test.", dnstest.IP("127.0.0.2"))
	dns.Set("_api._tcp.test.", dnstest.SRV(1, 1, 80, "a.test."), dnstest.SRV(1, 1, 80, "127.0.0.3."), dnstest.SRV(1, 1, 0, "a.test."))
	dns.LoseNext("a.test.")
	list, err := read(t, discovery.SRV("_api._tcp.test.", dns.Resolver()))
	require.NoError(t, err)
	assert.Equal(t, []string{"http://127.0.0.2:80 1/1"}, list)
}
