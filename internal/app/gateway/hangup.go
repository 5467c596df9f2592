package gateway

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// hangUpDelay is how long a request runs before its client is watched.
const hangUpDelay = 20 * time.Millisecond

// A hangUpWatch notices a client that hangs up while it waits for a response.
//
// net/http does that with a read of one byte on another goroutine, which it must
// interrupt after every request. That is about 4% of a small request's CPU
// time. So that read is answered with nothing, which ends it, and this watch begins
// only if the request takes a while. Any other reader that asks for one byte gets
// nothing once, and asks again.
type hangUpWatch struct {
	conn   *net.TCPConn
	timer  *time.Timer
	cancel context.CancelFunc // ends the context of the connection's requests
	armed  atomic.Bool        // the last read was answered with nothing
	turn   atomic.Uint64      // rises each time that the watch is called off
}

// start returns the context for the connection's requests.
func (w *hangUpWatch) start(ctx context.Context, conn *net.TCPConn) context.Context {
	ctx, w.cancel = context.WithCancel(ctx)
	w.conn, w.timer = conn, time.AfterFunc(time.Hour, w.watch)
	w.timer.Stop()
	return ctx
}

// replaces reports whether the watch takes the place of a read of the given size.
func (w *hangUpWatch) replaces(size int) bool {
	if canPeek && size == 1 && !w.armed.Swap(true) {
		w.timer.Reset(hangUpDelay)
		return true
	}
	w.callOff()
	return false
}

// callOff is for when somebody reads the connection, and will see its end.
func (w *hangUpWatch) callOff() {
	if w.armed.Swap(false) {
		w.turn.Add(1)
		w.timer.Stop()
	}
}

func (w *hangUpWatch) watch() {
	if turn := w.turn.Load(); w.armed.Load() && awaitHangUp(w.conn) && w.turn.Load() == turn {
		w.cancel()
	}
}
