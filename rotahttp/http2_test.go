package rotahttp_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A frame is one of RFC 9113, section 4.1.
type frame struct {
	kind, flags byte
	payload     []byte
	whole       bool // it is about the connection, not the request's stream
}

var (
	ok200         = &frame{kind: 1, flags: 5, payload: []byte{0x88}}
	protocolError = &frame{kind: 3, payload: []byte{0, 0, 0, 1}}
	refusedStream = &frame{kind: 3, payload: []byte{0, 0, 0, 7}}
	lateGoAway    = &frame{kind: 7, payload: []byte{0, 0, 0, 1, 0, 0, 0, 7}, whole: true} // it may have processed stream 1
	goAway        = &frame{kind: 7, payload: make([]byte, 8), whole: true}
)

// scripted is an h2c backend that answers its first request with the given frame,
// and the rest with 200. After a nil frame that connection says nothing more.
func scripted(t *testing.T, first *frame) *backend {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	b := &backend{Server: &httptest.Server{URL: "http://" + listener.Addr().String()}, scheme: "h2c"}
	talk := func(conn net.Conn) {
		defer conn.Close()
		write := func(f *frame, stream []byte) {
			_, _ = conn.Write(append(append([]byte{0, 0, byte(len(f.payload)), f.kind, f.flags}, stream...), f.payload...))
		}
		_, err := io.CopyN(io.Discard, conn, int64(len("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")))
		write(&frame{kind: 4}, make([]byte, 4))
		for header := make([]byte, 9); err == nil; {
			if _, err = io.ReadFull(conn, header); err == nil {
				_, err = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(header)>>8))
			}
			switch endsRequest := err == nil && header[3] <= 1 && header[4]&1 == 1; {
			case !endsRequest:
			case b.hits.Add(1) > 1:
				write(ok200, header[5:])
			case first == nil:
				_, _ = io.Copy(io.Discard, conn)
			case first.whole:
				if write(first, make([]byte, 4)); first == lateGoAway {
					return
				}
			default:
				write(first, header[5:])
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go talk(conn)
		}
	}()
	return b
}

func TestPostOverHTTP2IsResentOnlyIfItWasNotProcessed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		first  *frame
		body   string
		status int
		hits   int64
	}{{protocolError, "x", 502, 1}, {protocolError, "", 502, 1}, {refusedStream, "x", 200, 2}, {goAway, "x", 200, 2}, {goAway, "", 200, 2}, {lateGoAway, "x", 502, 1}} {
		b := scripted(t, c.first)
		assert.Equal(t, c.status, newRig(t, members(b), config{}).do("POST", c.body).StatusCode, "%+v", c)
		assert.Equal(t, c.hits, b.hits.Load(), "%+v", c)
	}
}

func TestDeadHTTP2ConnectionIsLeftAfterATimeout(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(scripted(t, nil)), config{ResponseTimeout: 300 * time.Millisecond})
	assert.Equal(t, 504, r.get().StatusCode)
	assert.Equal(t, 200, r.get().StatusCode)
}

func TestHeadersOverAnHTTP2BackendsLimitBlameNobody(t *testing.T) {
	t.Parallel()
	var served atomic.Int64
	b := unstarted(t, "https", func(http.ResponseWriter, *http.Request) { served.Add(1) })
	b.EnableHTTP2, b.Config.MaxHeaderBytes = true, 4<<10
	b.StartTLS()
	r := newRig(t, members(b), trusting(b))
	r.get()
	assert.Equal(t, 502, r.get("Cookie", strings.Repeat("a", 20<<10)).StatusCode)
	assert.Zero(t, r.failures())
	assert.EqualValues(t, 1, served.Load())
}

func TestDeadHTTP2ConnectionIsLeftThoughCallersGiveUpFirst(t *testing.T) {
	t.Parallel()
	client := &http.Client{Transport: newRig(t, members(scripted(t, nil)), config{}), Timeout: 200 * time.Millisecond}
	eventually(t, func() bool {
		response, err := client.Get("http://service/")
		return err == nil && response.Body.Close() == nil
	})
}

func TestUpgradeOfferIsDroppedForABackendWithOnlyHTTP2(t *testing.T) {
	t.Parallel()
	b := unstarted(t, "h2c", echo)
	b.Config.Protocols = new(http.Protocols)
	b.Config.Protocols.SetUnencryptedHTTP2(true)
	b.Start()
	r := newRig(t, members(b), config{})
	assert.Equal(t, 200, r.dial(upgrading).response().StatusCode)
	assert.Equal(t, "x", r.do("POST", "x", "Connection", "Upgrade", "Upgrade", "other").text)
	assert.Zero(t, r.failures())
}

func h2cBase(t *testing.T) config {
	base := &http.Transport{Protocols: new(http.Protocols)}
	base.Protocols.SetUnencryptedHTTP2(true)
	// CloseIdleConnections would miss one whose last stream net/http has yet to forget.
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			context.AfterFunc(t.Context(), func() { conn.Close() })
		}
		return conn, err
	}
	return config{Base: base}
}

func TestBaseOverHTTP2BlamesNobodyForWhatWasNotProcessed(t *testing.T) {
	t.Parallel()
	for _, first := range []*frame{refusedStream, goAway} {
		r := newRig(t, members(scripted(t, first)), h2cBase(t))
		assert.Equal(t, 200, r.do("POST", "x").StatusCode)
		assert.Equal(t, 502, r.get("Connection", "Upgrade", "Upgrade", "SPDY/3.1").StatusCode)
		assert.Zero(t, r.failures())
	}
}
