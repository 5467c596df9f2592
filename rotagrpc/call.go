package rotagrpc

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// A call is what the attempts of one RPC share. It is their context too.
type call struct {
	context.Context
	settings  *settings
	client    *grpc.ClientConn
	stream    bool
	cancel    context.CancelFunc // of a timeout that began in the queue, or nil
	unclaimed *time.Timer        // see claimWithin; nil unless the queue has given it a lease before grpc-go has it

	picked atomic.Bool // our picker has given it a connection

	mu    sync.Mutex // guards the rest
	lease lease      // of the latest attempt
	tried []string   // the members of the attempts that have failed

	queued   bool  // a goroutine is waiting in the group's queue for the call
	refusal  error // from the queue, for its next pick
	reserved lease // what the queue gave it, or what waits for a connection, for its next pick

	patientUntil time.Time // when it stops waiting for a connection; zero until it first has to
}

// end releases the call's timeout.
func (c *call) end() {
	if c.cancel != nil {
		c.cancel()
	}
}

type callKey struct{}

func (c *call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func (s *settings) interceptUnary(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	c := &call{Context: ctx, settings: s, client: conn}
	defer c.end()
	first := c.balancer() == nil
	if first {
		defer c.awaitGroup(method, opts)()
	}
	if err := c.awaitRoom(method, opts, first); err != nil {
		return err
	}
	defer c.dropReserved()
	err := invoke(c, method, request, reply, conn, opts...)
	if err != nil {
		c.noteFailure(err)
	}
	return err
}

func (s *settings) interceptStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	c := &call{Context: ctx, settings: s, client: conn, stream: true}
	first := c.balancer() == nil
	if first {
		defer c.awaitGroup(method, opts)()
	}
	if err := c.awaitRoom(method, opts, first); err != nil {
		c.end()
		return nil, err
	}
	defer c.dropReserved()
	opened, err := open(c, desc, conn, method, opts...)
	if err != nil {
		c.end()
		c.noteFailure(err)
		return nil, err
	}
	return &stream{ClientStream: opened, call: c}, nil
}

// noteFailure shows in the group that a resolver has failed before its first list. grpc-go has
// no balancer until then, so only the calls hear of it. The first pick ends the error.
func (c *call) noteFailure(err error) {
	s := c.settings
	if s.shared == nil || s.user.Load() != nil || status.Code(err) != codes.Unavailable ||
		c.client.GetState() != connectivity.TransientFailure { // the error is a later interceptor's
		return
	}
	s.shared.SetListError(err)
	if b := s.user.Load(); b != nil { // that pick has just been made
		b.mu.Lock()
		defer b.mu.Unlock()
		b.setListError(b.listError)
	}
}

// A stream tells the group when its server has begun to answer. Until then no answer
// is due, since a stream may rightly be quiet for any time.
type stream struct {
	grpc.ClientStream
	call     *call
	answered sync.Once
}

func (s *stream) Header() (metadata.MD, error) {
	header, err := s.ClientStream.Header()
	if header != nil {
		s.answered.Do(s.responded)
	}
	return header, err
}

func (s *stream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err == nil {
		s.answered.Do(s.responded)
	} else {
		s.call.end()
	}
	return err
}

func (s *stream) responded() {
	s.call.mu.Lock()
	l := s.call.lease
	s.call.mu.Unlock()
	l.Responded()
}
