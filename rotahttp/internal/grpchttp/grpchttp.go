// Package grpchttp reads and writes gRPC's status and timeout, as they appear in HTTP.
// gRPC answers 200 to everything, and puts its own status in the headers or trailers.
package grpchttp

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/protocol/grpcstatus"
	"github.com/rota/rota/upstream"
)

// The content type of a call, and the fields that hold its status.
const (
	ContentType  = "application/grpc"
	StatusField  = "Grpc-Status"
	MessageField = "Grpc-Message"
)

// A Kind is the form of gRPC that a message's Content-Type names.
type Kind int

// The kinds.
const (
	None    Kind = iota
	Native       // the status is in the trailers
	Web          // it is in the body's last frame
	WebText      // and the body is in base64
)

// KindOf returns the kind of the message that has this header.
func KindOf(header http.Header) Kind {
	types := header["Content-Type"]
	if len(types) == 0 {
		return None
	}
	rest, ok := strings.CutPrefix(types[0], ContentType)
	if !ok {
		return None
	}
	if end := strings.IndexAny(rest, "+;"); end >= 0 {
		rest = rest[:end]
	}
	switch rest {
	case "":
		return Native
	case "-web":
		return Web
	case "-web-text":
		return WebText
	default:
		return None
	}
}

// IsNative is false for gRPC-Web, which a proxy can treat as plain HTTP.
func IsNative(header http.Header) bool { return KindOf(header) == Native }

// JudgeHead judges an answer to a gRPC call that is no failure in HTTP's terms.
// unavailable is gRPC's 503: the call has not begun. statusFollows means that the
// outcome is for the end of the body to decide.
func JudgeHead(r *http.Response) (outcome upstream.Outcome, unavailable, statusFollows bool) {
	switch {
	case r.StatusCode >= http.StatusBadRequest && r.StatusCode != http.StatusNotFound && r.StatusCode != http.StatusMethodNotAllowed:
		return upstream.Success, false, false // about the request, as a 401 is
	case r.Header[StatusField] != nil:
		code, _ := codeIn(r.Header)
		return Outcome(r.Header), code == grpcstatus.Unavailable, false
	case r.StatusCode != http.StatusOK || KindOf(r.Header) == None || r.Body == http.NoBody:
		return upstream.Failure, true, false // this is no gRPC server
	default:
		return upstream.Success, false, true
	}
}

func codeIn(fields http.Header) (grpcstatus.Code, error) {
	code, err := strconv.ParseUint(fields.Get(StatusField), 10, 32)
	return grpcstatus.Code(code), err
}

// Outcome reads the status in a response's headers or trailers. With none, the
// client sees a failed call.
func Outcome(fields http.Header) upstream.Outcome {
	code, err := codeIn(fields)
	if err != nil {
		return upstream.Failure
	}
	return grpcstatus.Outcome(code, messageIn(fields))
}

// messageIn decodes a status's text. gRPC asks that a % which begins no escape be kept as it is.
func messageIn(fields http.Header) string {
	text := fields.Get(MessageField)
	if !strings.Contains(text, "%") {
		return text
	}
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) {
			if n, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
			}
		}
		decoded = append(decoded, c)
	}
	return string(decoded)
}

// SetStatus writes one of the proxy's own errors, given as an HTTP status. prefix
// is http.TrailerPrefix once the response has begun.
func SetStatus(header http.Header, prefix string, status int, id string) {
	code := grpcstatus.Internal
	switch status {
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		code = grpcstatus.Unavailable
	case http.StatusGatewayTimeout, http.StatusRequestTimeout:
		code = grpcstatus.DeadlineExceeded
	case http.StatusRequestEntityTooLarge:
		code = grpcstatus.ResourceExhausted
	}
	header[prefix+StatusField] = []string{strconv.Itoa(int(code))}
	header[prefix+MessageField] = []string{http.StatusText(status) + "; request ID " + strings.ReplaceAll(id, "%", "%25")}
}

var errNoStatus = errors.New("the response has no gRPC status")

// Cause puts the status in a response's headers or trailers into words.
func Cause(fields http.Header) error {
	code, err := codeIn(fields)
	if err != nil {
		return errNoStatus
	}
	message := messageIn(fields)
	if message == "" {
		return fmt.Errorf("gRPC status %v", code)
	}
	return fmt.Errorf("gRPC status %v: %.300s", code, message)
}

// MayHideStatus reports whether a response with no status that we can read may have one in a compressed body.
func MayHideStatus(h http.Header, hasBody bool) bool { return hasBody && KindOf(h) != None }
