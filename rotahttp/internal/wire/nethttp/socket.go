package nethttp

import (
	"bytes"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/rotahttp/internal/wire"
)

// deadAfter is how long a connection may stay silent after a request that its caller
// gave up on. net/http sends a ping when it cancels such a request, and a live
// backend answers that within a round trip.
const deadAfter = time.Second

// A socket follows what net/http does not tell: when the backend's settings apply, why
// the connection broke, and whether it has stopped passing bytes. Regular pings would
// show the last too, but gRPC servers hang up on a client that pings a quiet stream.
type socket struct {
	net.Conn
	raw     wire.Socket
	out     batcher
	windows *windows
	streams atomic.Int32 // written under pool.mu
	reads   atomic.Uint64
	deadAt  atomic.Pointer[time.Time] // unless something is read before then

	settled  chan struct{} // closed once net/http has applied the backend's first settings
	settling sync.Once
	broken   chan struct{} // closed once a read has failed, with readErr set
	breaking sync.Once
	readErr  error
}

func newSocket(nc net.Conn, w *windows) *socket {
	s := &socket{Conn: nc, windows: w, settled: make(chan struct{}), broken: make(chan struct{})}
	s.out.to, s.out.drained.L = nc, &s.out.mu
	s.out.fail = func(error) { _ = s.raw.Close() } // which net/http's reader then notices
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.reads.Add(1)
		s.windows.received(p[:n])
		if s.deadAt.Load() != nil {
			s.deadAt.Store(nil)
		}
	}
	if err != nil {
		s.breakWith(err)
	}
	return n, err
}

func (s *socket) breakWith(err error) {
	s.breaking.Do(func() {
		s.readErr = err
		close(s.broken)
	})
}

// settingsAck is the frame of RFC 9113, section 6.5.3. net/http writes it by itself.
const settingsAck = "\x00\x00\x00\x04\x01\x00\x00\x00\x00"

func (s *socket) Write(p []byte) (int, error) {
	if s.reads.Load() > 0 && bytes.HasSuffix(p, []byte(settingsAck)) {
		s.settling.Do(func() { close(s.settled) })
	}
	n, err := s.out.write(s.windows.rewrite(p), s.streams.Load() > 1)
	if _, secure := s.Conn.(*tls.Conn); err != nil && secure && s.reads.Load() == 0 {
		// net/http closes the connection next. The reader may be about to learn why it broke.
		select {
		case <-s.broken:
		case <-time.After(100 * time.Millisecond):
		}
	}
	return n, err
}

func (s *socket) isSettled() bool {
	select {
	case <-s.settled:
		return true
	default:
		return false
	}
}

// refusal returns the backend's refusal of the TLS handshake, or nil.
func (s *socket) refusal() error {
	select {
	case <-s.broken:
		if s.reads.Load() == 0 && wire.RefusesHandshake(s.readErr) {
			return s.readErr
		}
	default:
	}
	return nil
}

// lastBatchTime is how long Close leaves a socket open for bytes that net/http takes for written.
const lastBatchTime = 100 * time.Millisecond

// Close never blocks. So it skips the farewell of TLS.
func (s *socket) Close() error {
	if s.breakWith(net.ErrClosed); s.out.idle() {
		return s.raw.Close()
	}
	time.AfterFunc(lastBatchTime, func() { _ = s.raw.Close() })
	return nil
}

// noteUnanswered records a request that was given up. After a timeout, the
// connection has had its time already.
func (s *socket) noteUnanswered(timedOut bool) {
	if timedOut {
		s.deadAt.Store(new(time.Now()))
	} else {
		s.deadAt.CompareAndSwap(nil, new(time.Now().Add(deadAfter)))
	}
}

func (s *socket) dead(now time.Time) bool {
	at := s.deadAt.Load()
	return at != nil && !now.Before(*at)
}
