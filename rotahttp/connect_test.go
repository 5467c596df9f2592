package rotahttp_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

func TestHedgingDoesNotEjectABackendThatIsStillConnecting(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "h2c"} {
		far, connected := serveAs(t, scheme, echo), make(chan struct{})
		cfg := config{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if address == far.host() {
				select {
				case <-connected:
				case <-ctx.Done():
				}
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		}}
		cfg.Group.Hedge = upstream.Hedge{Ratio: 1, Delay: 10 * time.Millisecond}
		list := members(far, serve(t, echo))
		r := newRig(t, list[1:], cfg)
		for range 60 { // earns the budget
			r.get()
		}
		require.NoError(t, r.Group().Update(list))
		for range 40 {
			r.get()
			time.Sleep(10 * time.Millisecond)
		}
		close(connected)
		assert.Zero(t, r.stat(0).Ejections)
		eventually(t, func() bool { return r.get().StatusCode == http.StatusOK && far.hits.Load() > 0 })
	}
}

func TestBurstOnABackendThatAllowsFewStreams(t *testing.T) {
	t.Parallel()
	const burst = 100
	for _, streams := range []int{1, 8} {
		var arrived sync.WaitGroup
		arrived.Add(burst)
		b := unstarted(t, "https", func(http.ResponseWriter, *http.Request) { arrived.Done(); arrived.Wait() })
		b.EnableHTTP2, b.Config.HTTP2 = true, &http.HTTP2Config{MaxConcurrentStreams: streams}
		b.StartTLS()
		cfg := trusting(b)
		cfg.DialTimeout = time.Minute
		r := newRig(t, members(b), cfg)
		var clients sync.WaitGroup
		for range burst {
			clients.Go(func() {
				if !assert.Equal(t, 200, r.do("POST", "x").StatusCode) {
					arrived.Done()
				}
			})
		}
		clients.Wait()
	}
}

func TestRefusedClientCertificateFailsOver(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		good, strict := serveAs(t, "https", echo), unstarted(t, "https", echo)
		strict.EnableHTTP2, strict.TLS = http2, &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
		strict.StartTLS()
		for _, certificates := range [][]tls.Certificate{nil, good.TLS.Certificates} {
			cfg := trusting(good)
			cfg.TLS.Certificates, cfg.Group.Ejection.Disabled = certificates, true
			r := newRig(t, inOrder(strict, good), cfg)
			for range 10 {
				assert.Equal(t, "x", r.do("POST", "x").text)
			}
		}
	}
}

func TestHTTP2CanBeTurnedOff(t *testing.T) {
	b := unstarted(t, "https", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) })
	b.EnableHTTP2, b.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	b.StartTLS()
	offering := func(protocols ...string) string {
		cfg := trusting(b)
		cfg.TLS.NextProtos = protocols
		return newRig(t, members(b), cfg).get().text
	}
	assert.Equal(t, "HTTP/2.0", offering())
	assert.Equal(t, "HTTP/2.0", offering("h2"))
	assert.Equal(t, "HTTP/1.1", offering("http/1.1"))

	t.Setenv("GODEBUG", "http2client=0")
	assert.Equal(t, "HTTP/1.1", offering())
	_, err := rotahttp.NewTransport(members(serveAs(t, "h2c", echo)), config{})
	assert.ErrorContains(t, err, "GODEBUG=http2client=0")
}

func TestStalledDownloadOverHTTP2HoldsLittle(t *testing.T) {
	t.Parallel()
	sent := make(chan int)
	r := newRig(t, members(serveAs(t, "h2c", func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second))
		total := 0
		for n, err := 0, error(nil); err == nil; n, err = w.Write(make([]byte, 16<<10)) {
			total += n
		}
		sent <- total
	})), config{})
	response, err := (&http.Client{Transport: r}).Get("http://service/")
	require.NoError(t, err)
	defer response.Body.Close()
	assert.LessOrEqual(t, <-sent, 256<<10)
}
