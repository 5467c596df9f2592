package send

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/rota/rota/internal/base/redact"
)

// ErrClientStalled ends an attempt after Options.ClientTimeout.
var ErrClientStalled = errors.New("the client stopped sending its body")

var (
	errNoResponse  = timeoutError{"no response in time", os.ErrDeadlineExceeded}
	errBodyTimeout = timeoutError{"the response's body was silent for too long", os.ErrDeadlineExceeded}
	errOutOfTime   = timeoutError{text: "no response within the request's whole timeout"}
	errDiscarded   = fmt.Errorf("the attempt is no longer needed: %w", context.Canceled)
)

// A timeoutError is one of our own timeouts. As net/http's do, it matches
// context.DeadlineExceeded.
type timeoutError struct {
	text string
	also error // what else it matches; may be nil
}

func (e timeoutError) Error() string      { return e.text }
func (e timeoutError) Unwrap() error      { return e.also }
func (timeoutError) Is(target error) bool { return target == context.DeadlineExceeded }
func (timeoutError) Timeout() bool        { return true }
func (timeoutError) Temporary() bool      { return true }

// A backendError is why an attempt got no response. It is a net.Error, because
// os.IsTimeout and url.Error ask only the outermost error.
type backendError struct {
	id    string
	cause error
}

func (e backendError) Error() string {
	return fmt.Sprintf("rotahttp: backend %s: %v", redact.URL(e.id), redact.Error(e.cause))
}

func (e backendError) Unwrap() error   { return e.cause }
func (e backendError) Temporary() bool { return e.Timeout() }

func (e backendError) Timeout() bool {
	cause, ok := errors.AsType[net.Error](e.cause)
	return ok && cause.Timeout()
}
