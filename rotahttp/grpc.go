package rotahttp

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/upstream"
)

// gRPC answers 200 to everything, and puts its own status in the headers or trailers.

const (
	grpcContentType = "application/grpc"
	grpcStatus      = "Grpc-Status"
	grpcMessage     = "Grpc-Message"

	grpcCanceled          = "1"
	grpcDeadlineExceeded  = "4"
	grpcResourceExhausted = "8"
	grpcInternal          = "13"
	grpcUnavailable       = "14"
	grpcDataLoss          = "15"
)

// isGRPC is false for gRPC-Web, which keeps its status in the body.
func isGRPC(header http.Header) bool {
	types := header["Content-Type"]
	if len(types) == 0 {
		return false
	}
	rest, ok := strings.CutPrefix(types[0], grpcContentType)
	return ok && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// grpcOutcome reads the status in a response's headers or trailers. Any status that
// is not listed here is the application's answer, and so a success.
func grpcOutcome(fields http.Header) upstream.Outcome {
	status := fields[grpcStatus]
	if len(status) == 0 {
		return upstream.Success
	}
	switch status[0] {
	case grpcUnavailable, grpcDataLoss:
		return upstream.Failure
	case grpcInternal:
		if refusesTheMessage(fields) {
			return upstream.Success
		}
		return upstream.Failure
	case grpcResourceExhausted:
		if refusesTheMessage(fields) {
			return upstream.Success
		}
		return upstream.Busy
	case grpcCanceled, grpcDeadlineExceeded:
		return upstream.Canceled
	default:
		return upstream.Success
	}
}

// refusesTheMessage reports whether a grpc-go server has refused the caller's message as
// too large or malformed. Only the text tells that from a status that a handler gave.
func refusesTheMessage(fields http.Header) bool {
	text := fields.Get(grpcMessage)
	return slices.ContainsFunc([]string{"larger than max", "unmarshal", "cardinality violation", "compress"}, func(sign string) bool {
		return strings.Contains(text, sign) && (strings.HasPrefix(text, "grpc: ") || strings.HasPrefix(text, sign))
	})
}

// grpcDeadline returns when a gRPC call's own timeout ends, or the zero time.
func grpcDeadline(header http.Header) time.Time {
	text := header.Get("Grpc-Timeout")
	if len(text) < 2 {
		return time.Time{}
	}
	units := map[byte]time.Duration{'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': 1}
	unit := units[text[len(text)-1]]
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 32)
	if err != nil || unit == 0 || time.Duration(n) > 365*24*time.Hour/unit {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(n) * unit)
}

func expired(deadline time.Time) bool { return !deadline.IsZero() && time.Until(deadline) <= 0 }

// setGRPCStatus writes one of the proxy's own errors, given as an HTTP status. prefix
// is http.TrailerPrefix once the response has begun.
func setGRPCStatus(header http.Header, prefix string, status int, id string) {
	code := grpcInternal
	switch status {
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		code = grpcUnavailable
	case http.StatusGatewayTimeout:
		code = grpcDeadlineExceeded
	}
	header[prefix+grpcStatus] = []string{code}
	header[prefix+grpcMessage] = []string{http.StatusText(status) + "; request ID " + strings.ReplaceAll(id, "%", "%25")}
}
