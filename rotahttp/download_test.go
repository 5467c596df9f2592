package rotahttp_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
)

const farRoundTrip = 80 * time.Millisecond

// A farBackend sends endless responses over h2c. It is farRoundTrip away, at any rate of bytes.
type farBackend struct {
	net.Listener
	accepted chan net.Conn
	sent     atomic.Int64
}

func (b *farBackend) Close() error { close(b.accepted); return nil }

func (b *farBackend) Accept() (net.Conn, error) {
	if conn, open := <-b.accepted; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (b *farBackend) dial(context.Context, string, string) (net.Conn, error) {
	client, clientEnd := net.Pipe()
	server, serverEnd := net.Pipe()
	go carryLate(serverEnd, clientEnd)
	go carryLate(clientEnd, serverEnd)
	b.accepted <- server
	return client, nil
}

func carryLate(to, from net.Conn) {
	buffer, before := make([]byte, 64<<10), make(chan struct{})
	close(before)
	for {
		n, err := from.Read(buffer)
		data, turn, done := slices.Clone(buffer[:n]), before, make(chan struct{})
		time.AfterFunc(farRoundTrip/2, func() {
			defer close(done)
			<-turn
			if _, _ = to.Write(data); err != nil {
				to.Close()
			}
		})
		if before = done; err != nil {
			return
		}
	}
}

func onlyH2C() *http.Protocols {
	p := new(http.Protocols)
	p.SetUnencryptedHTTP2(true)
	return p
}

func newFarBackend(t *testing.T) (*farBackend, *rotahttp.Transport) {
	b, piece := &farBackend{accepted: make(chan net.Conn)}, make([]byte, 16<<10)
	server := &http.Server{Protocols: onlyH2C(), Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for _, err := w.Write(piece); err == nil; _, err = w.Write(piece) {
			b.sent.Add(int64(len(piece)))
		}
	})}
	go func() { _ = server.Serve(b) }()
	list, err := rotahttp.Backends("h2c://far:80")
	require.NoError(t, err)
	transport, err := rotahttp.NewTransport(list, config{Dial: b.dial})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, transport.Close())
		assert.NoError(t, server.Close())
		time.Sleep(time.Minute) // for the bytes on their way
	})
	return b, transport
}

// download reads so much of a response, and leaves the rest.
func download(t *testing.T, via http.RoundTripper, size int64) io.Closer {
	response, err := (&http.Client{Transport: via}).Get("http://far/")
	require.NoError(t, err)
	_, err = io.CopyN(io.Discard, response.Body, size)
	require.NoError(t, err)
	return response.Body
}

func TestDistantHTTP2DownloadTakesOneRoundTripMoreThanNetHTTP(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b, transport := newFarBackend(t)
		took := func(via http.RoundTripper) time.Duration {
			defer time.Sleep(time.Second) // until the backend has stopped
			began := time.Now()
			require.NoError(t, download(t, via, 6<<20).Close())
			return time.Since(began)
		}
		standard := took(&http.Transport{Protocols: onlyH2C(), DialContext: b.dial})
		for range 20 { // more than can have a large window at once
			assert.LessOrEqual(t, took(transport), standard+farRoundTrip)
		}
	})
}

func TestStalledHTTP2DownloadsHoldLittleMemory(t *testing.T) {
	t.Parallel()
	const downloads = 40
	for read, shared := range map[int64]int64{0: 0, 512 << 10: 64 << 20} {
		synctest.Test(t, func(t *testing.T) {
			b, transport := newFarBackend(t)
			for range downloads {
				defer download(t, transport, read).Close()
			}
			time.Sleep(time.Second)
			assert.LessOrEqual(t, b.sent.Load()-downloads*read, downloads*256<<10+shared)
		})
	}
}
