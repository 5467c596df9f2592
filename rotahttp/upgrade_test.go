package rotahttp_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream"
)

func TestUpgradeIsRescuedButNeverHedged(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		field           string
		handshake       time.Duration // of the first backend
		hedges, rescues uint64
	}{
		{"Accept", 80 * time.Millisecond, 1, 0},
		{"Upgrade", 80 * time.Millisecond, 0, 0},
		{"upgrade", 80 * time.Millisecond, 0, 0},
		{"Upgrade", time.Hour, 0, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			var hung atomic.Bool
			cfg := config{Group: groupConfig{Hedge: upstream.Hedge{Ratio: 1, Delay: 10 * time.Millisecond}}}
			cfg.Group.Check.Probe = func(_ context.Context, backend *url.URL) error {
				if hung.Load() && backend.Host == "a:80" {
					return errors.New("no answer")
				}
				return nil
			}
			cfg.Base = roundTripFunc(func(r *http.Request) (*http.Response, error) {
				if len(r.Header) == 0 {
					return &http.Response{StatusCode: http.StatusOK}, nil
				}
				if r.URL.Host == "a:80" && !pause.For(r.Context(), c.handshake) {
					return nil, r.Context().Err()
				}
				conn, _ := net.Pipe()
				return &http.Response{StatusCode: http.StatusSwitchingProtocols, Body: conn}, nil
			})
			transport := twoBackends(t, cfg)
			send := func(header http.Header) {
				response, err := transport.RoundTrip(&http.Request{URL: &url.URL{Path: "/"}, Header: header})
				require.NoError(t, err)
				require.NoError(t, response.Body.Close())
			}
			for range 40 { // earns the budget
				send(nil)
			}
			hung.Store(c.rescues > 0)
			send(http.Header{c.field: {"websocket"}})
			totals := transport.Group().Totals()
			assert.Equal(t, [2]uint64{c.hedges, c.rescues}, [2]uint64{totals.Hedges, totals.Rescues}, "%+v", c)
		})
	}
}
