package rotahttp

import (
	"context"
	"errors"
	"io"
	"maps"
)

var (
	errConnClosed = errors.New("the connection closed during the upload")
	errNoReplay   = errors.New("too much of the body has been sent to send it again")
)

// A sender is the body as net/http sees it on one connection. Closing it leaves
// the source open for the next.
type sender struct {
	attempt *attempt
	offset  int64
	closed  chan struct{}
}

// open starts the body for an attempt, from its first byte.
func (u *upload) open(a *attempt) *sender {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closeSender()
	u.sender, u.hungry = &sender{attempt: a, closed: make(chan struct{})}, false
	return u.sender
}

// openBody is the attempt's GetBody, with which net/http gets past a stale connection.
func (a *attempt) openBody() (io.ReadCloser, error) {
	u := a.body
	s := u.open(a)
	if u.is(func() bool { return u.dropped > 0 }) {
		u.detach()
		return nil, errNoReplay
	}
	return s, nil
}

func (s *sender) Read(p []byte) (int, error) {
	a := s.attempt
	var connClosed <-chan struct{}
	if conn := a.conn.Load(); conn != nil {
		connClosed = conn.closed
	}
	for {
		n, more, err := s.take(p)
		if more == nil {
			a.patience.restart(err != nil)
			return n, err
		}
		a.patience.pause()
		select {
		case <-more:
		case <-s.closed:
		case <-connClosed:
			return 0, errConnClosed
		case <-a.caller.Done():
			return 0, context.Cause(a.caller)
		}
	}
}

// take copies what is ready, or else returns a channel to wait for.
func (s *sender) take(p []byte) (n int, more <-chan struct{}, err error) {
	u := s.attempt.body
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.sender != s {
		return 0, nil, errFinished
	}
	ready := u.buffer[s.offset-u.dropped:]
	if u.hungry = len(ready) == 0 && u.err == nil; u.hungry {
		if u.reading == nil {
			err = u.readMore()
		}
		return 0, u.reading, err
	}
	n = copy(p, ready)
	if s.offset += int64(n); n == len(ready) {
		err = u.err
	}
	if a := s.attempt; a.trailer != nil && errors.Is(err, io.EOF) {
		maps.Copy(a.trailer, u.trailer)
		a.trailer = nil
	}
	return n, nil, err
}

func (s *sender) Close() error {
	u := s.attempt.body
	u.mu.Lock()
	defer u.mu.Unlock()
	// HTTP/2 closes a body that it has not begun to send, and then uses it again.
	if u.sender == s && s.attempt.writes.Load() > 0 {
		u.closeSender()
	}
	return nil
}
