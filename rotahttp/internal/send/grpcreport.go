package send

import (
	"net/http"

	"github.com/rota/rota/internal/protocol/grpcstatus"
	"github.com/rota/rota/rotahttp/internal/grpchttp"
)

// A failed gRPC call has the HTTP status 200. The counts and the access log give it the
// HTTP status that means the same as its own, so that one alert covers both protocols.

// countGRPC counts a gRPC call that has been answered with 200, or leaves that to the
// end of its body.
func (s *Shared) countGRPC(r *http.Response) {
	if body, ok := r.Body.(*responseBody); ok && body.attempt.statusFollows {
		body.grpcEnd.Store(grpcAwaited)
		return
	}
	code, found := grpcstatus.In(r.Header)
	if !found && grpchttp.MayHideStatus(r.Header, r.Body != http.NoBody) {
		code = grpcstatus.OK
	}
	s.stats.CountStatus(code.HTTPStatus())
}

// responseBody.grpcEnd is 0 if the body brings no status, then one of these.
const (
	grpcAwaited = 1
	grpcEnded   = 2 // plus the code
)

// endGRPC counts the call, if it is one that waits to be counted. The first code is kept.
func (b *responseBody) endGRPC(code grpcstatus.Code) {
	if b.grpcEnd.Load() == grpcAwaited && b.grpcEnd.CompareAndSwap(grpcAwaited, grpcEnded+uint32(code)) {
		b.attempt.call.shared.stats.CountStatus(code.HTTPStatus())
	}
}

// cutShortCode is the status that a client gives to a call that has broken off.
func (b *responseBody) cutShortCode(callerGone bool) grpcstatus.Code {
	switch {
	case expired(b.attempt.call.result.Deadline):
		return grpcstatus.DeadlineExceeded
	case callerGone:
		return grpcstatus.Canceled
	default:
		return grpcstatus.Unavailable
	}
}

// A GRPCEnd tells the status that a response's body has brought. The zero GRPCEnd knows none.
type GRPCEnd struct{ body *responseBody }

// GRPCEnd needs a response whose body has not been replaced.
func (r *Result) GRPCEnd() GRPCEnd {
	body, _ := r.Response.Body.(*responseBody)
	return GRPCEnd{body}
}

// Code returns the call's status, once the body has ended with one or has broken off.
func (e GRPCEnd) Code() (code grpcstatus.Code, known bool) {
	if e.body == nil || e.body.grpcEnd.Load() < grpcEnded {
		return 0, false
	}
	return grpcstatus.Code(e.body.grpcEnd.Load() - grpcEnded), true
}
