package rotagrpc

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rota/rota/upstream"
)

// OutcomeOf is the default of Config.Outcome. UNAVAILABLE, INTERNAL and DATA_LOSS are
// failures, and RESOURCE_EXHAUSTED is busy. A cancellation or a deadline is the caller's
// doing. Every other status is the application's answer, and so a success. That
// includes UNKNOWN, which a handler's plain error becomes, and a message that is too
// large or cannot be encoded.
func OutcomeOf(err error) upstream.Outcome {
	switch status.Code(err) {
	case codes.Canceled, codes.DeadlineExceeded:
		return upstream.Canceled
	case codes.Unavailable, codes.DataLoss:
		return upstream.Failure
	case codes.Internal:
		if !aboutTheMessage(err) {
			return upstream.Failure
		}
	case codes.ResourceExhausted:
		if !aboutTheMessage(err) {
			return upstream.Busy
		}
	}
	return upstream.Success
}

// aboutTheMessage reports whether grpc-go itself, at either end, has refused a message.
// Only the text tells that from a status with the same code that a handler gave.
func aboutTheMessage(err error) bool {
	text := status.Convert(err).Message()
	own := strings.HasPrefix(text, "grpc: ") || strings.HasPrefix(text, "trying to send ")
	return own && (strings.Contains(text, "larger than max") || strings.Contains(text, "too large") || strings.Contains(text, "marshal"))
}
