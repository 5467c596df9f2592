package proxy

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// flushDelay is the longest that a part of a response waits for the next, in the
// hope that both fit in one write.
const flushDelay = 2 * time.Millisecond

// A streamWriter writes a body that comes in parts. It holds none of them back, and
// cuts off a client that stops taking them.
type streamWriter struct {
	writer  http.ResponseWriter
	control http.ResponseController
	eager   bool // flush after every write

	mu      sync.Mutex  // held while the writer is in use
	flusher *time.Timer // runs while unflushed is set
	// unflushed means that the head or a part may be in the server's buffer; guarded by mu.
	unflushed bool
	written   int64 // guarded by mu

	stallLimit time.Duration
	stall      *time.Timer // runs during a write; nil before the first that can block; guarded by mu
	stallMu    sync.Mutex
	closed     bool        // guarded by stallMu
	stalled    atomic.Bool // the client has been cut off
}

func newStreamWriter(w http.ResponseWriter, stallLimit time.Duration) *streamWriter {
	return &streamWriter{writer: w, control: *http.NewResponseController(w), stallLimit: stallLimit}
}

// beginBody must come before Write. The head is then sent soon, even if no body follows.
func (s *streamWriter) beginBody(eager bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eager, s.flusher, s.unflushed = eager, time.AfterFunc(flushDelay, s.flushLate), true
}

// serverBuffer is how much of a body net/http's servers take with no write to the client.
const serverBuffer = 2 << 10

func (s *streamWriter) Write(p []byte) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.written += int64(len(p)); s.eager || s.written > serverBuffer {
		s.startLimit()
		defer s.stopLimit()
	}
	switch n, err = s.writer.Write(p); {
	case err != nil && s.stalled.Load():
		return n, errClientNotReading
	case s.eager:
		s.flush()
	case !s.unflushed:
		s.unflushed = true
		s.flusher.Reset(flushDelay)
	}
	return n, err
}

func (s *streamWriter) writeInterim(status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.startLimit()
	defer s.stopLimit()
	s.writer.WriteHeader(status)
}

func (s *streamWriter) flushLate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unflushed {
		s.startLimit()
		defer s.stopLimit()
		s.flush()
	}
}

// flush needs s.mu. An error shows in the next write.
func (s *streamWriter) flush() {
	s.unflushed = false
	_ = s.control.Flush()
}

// startLimit comes before a write that can block, and stopLimit after it. Both need s.mu.
func (s *streamWriter) startLimit() {
	if s.stall != nil {
		s.stall.Reset(s.stallLimit)
	} else if s.stallLimit > 0 {
		s.stall = time.AfterFunc(s.stallLimit, s.cutOff)
	}
}

func (s *streamWriter) stopLimit() {
	if s.stall != nil {
		s.stall.Stop()
	}
}

func (s *streamWriter) cutOff() {
	s.stallMu.Lock()
	defer s.stallMu.Unlock()
	if !s.closed {
		s.stalled.Store(true)
		_ = s.control.SetWriteDeadline(time.Unix(1, 0))
	}
}

// close makes sure that no timer uses the writer after the handler has returned.
func (s *streamWriter) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flusher != nil {
		s.flusher.Stop()
	}
	s.unflushed = false
	s.stallMu.Lock()
	defer s.stallMu.Unlock()
	s.closed = true
}
