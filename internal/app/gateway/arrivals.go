package gateway

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
)

// Once Shutdown has been called, net/http gives no answer to an HTTP/1 request whose head
// was not yet complete. So the gateway counts those, and waits for them first. HTTP/2 needs
// none of this, since GOAWAY tells a client which requests to send again.

// The phases of a connection.
const (
	phaseOther    = iota // it has a request with the handler, or is closed
	phaseIdle            // it is between requests
	phaseArriving        // it is new, or has sent a part of a request's head
)

// An arrival is the phase of one connection.
type arrival struct {
	phase    atomic.Int32
	arriving *atomic.Int64 // the server's connections in phaseArriving
}

func (a *arrival) start(arriving *atomic.Int64) {
	a.arriving = arriving
	a.phase.Store(phaseArriving)
	arriving.Add(1)
}

// sawBytes follows each read from an HTTP/1 client.
func (a *arrival) sawBytes() {
	if a.phase.CompareAndSwap(phaseIdle, phaseArriving) {
		a.arriving.Add(1)
	}
}

// end takes phaseOther or phaseIdle.
func (a *arrival) end(next int32) {
	if a.phase.Swap(next) == phaseArriving {
		a.arriving.Add(-1)
	}
}

type arrivalKey struct{}

// withArrival is the server's ConnContext.
func withArrival(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, arrivalKey{}, &conn.(*clientConn).arrival)
}

// noteArrived is for the handler. StateActive would be too soon: net/http reports that
// before it looks whether Shutdown has been called.
func noteArrived(r *http.Request) {
	if r.ProtoMajor == 1 {
		r.Context().Value(arrivalKey{}).(*arrival).end(phaseOther)
	}
}

// noteIdle is the server's ConnState. An HTTP/2 connection is idle after its preface.
func noteIdle(conn net.Conn, state http.ConnState) {
	if c, ok := conn.(*clientConn); ok && state == http.StateIdle {
		c.arrival.end(phaseIdle)
	}
}

// awaitArrivals waits until no request is arriving. The header timeout limits each.
func awaitArrivals(ctx context.Context, arriving *atomic.Int64) {
	const interval = 5 * time.Millisecond // too short for a person to notice
	for arriving.Load() > 0 {
		if !pause.For(ctx, interval) {
			return
		}
	}
}
