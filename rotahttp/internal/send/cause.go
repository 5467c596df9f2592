package send

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/rota/rota/rotahttp/internal/grpchttp"
)

// This file puts failures into words, for a backend's last error and for the access log.

var (
	errBodyBrokeOff = errors.New("the response's body broke off")
	errBodyStalled  = errors.New("the caller gave up on a response's body that had stalled")
)

// cause says why an attempt with these facts was no success.
func (f facts) cause(call grpchttp.Kind) error {
	switch r := f.Response; {
	case r == nil:
		return f.Err
	case f.bodyTruncated:
		return errBodyBrokeOff
	case call != grpchttp.None && (r.StatusCode == http.StatusOK || r.Header[grpchttp.StatusField] != nil):
		return grpchttp.Cause(r.Header)
	default:
		return fmt.Errorf("status %d", r.StatusCode)
	}
}

func backendName(backend *url.URL) string {
	if backend == nil {
		return ""
	}
	return cmp.Or(backend.Host, backend.Path)
}

// maxTriedNames bounds a line of the log. A request may find 256 backends unreachable.
const maxTriedNames = 10

// noteTried adds an attempt to r.laterTried, unless it is the first. It needs r.mu.
func (r *race) noteTried(a *attempt) {
	switch {
	case a.number == 1, a.number > maxTriedNames+1:
	case a.number > maxTriedNames:
		r.laterTried += ",..."
	default:
		r.laterTried += "," + backendName(a.lease.Value())
	}
}

// tried names the backends of the call's attempts, in order. It is "" if the first and
// only attempt had a response, or if there was none.
func (c *call) tried() string {
	if attempts := c.result.Attempts; attempts == 0 || attempts == 1 && c.result.Err == nil {
		return ""
	}
	return backendName(c.first.lease.Value()) + c.race.laterTried
}
