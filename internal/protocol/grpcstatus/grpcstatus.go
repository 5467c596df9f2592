// Package grpcstatus says what a gRPC call's status means for the server that gave it.
package grpcstatus

import (
	"slices"
	"strings"

	"github.com/rota/rota/upstream"
)

// A Code is a status code, as gRPC numbers them.
type Code uint32

// The codes that are not simply the application's refusal.
const (
	OK                Code = 0
	Canceled          Code = 1
	Unknown           Code = 2
	DeadlineExceeded  Code = 4
	ResourceExhausted Code = 8
	Internal          Code = 13
	Unavailable       Code = 14
	DataLoss          Code = 15
)

// Outcome judges a status by its code and its text.
func Outcome(code Code, message string) upstream.Outcome {
	switch {
	case code == Canceled, code == DeadlineExceeded:
		return upstream.Canceled
	case code == Unavailable, code == DataLoss, code == Internal && !aboutTheMessage(message):
		return upstream.Failure
	case code == ResourceExhausted && !aboutTheMessage(message):
		return upstream.Busy
	default:
		return upstream.Success
	}
}

// aboutTheMessage reports whether gRPC itself, at either end, has refused a message as too
// large or malformed. Only the text tells that from a status that a handler gave.
func aboutTheMessage(text string) bool {
	has := func(sign string) bool { return strings.Contains(text, sign) }
	fromGo := strings.HasPrefix(text, "grpc: ") || strings.HasPrefix(text, "trying to send ")
	return fromGo && slices.ContainsFunc([]string{"larger than max", "too large", "marshal", "compress"}, has) ||
		strings.HasPrefix(strings.TrimPrefix(text, "grpc: "), "cardinality violation") ||
		slices.ContainsFunc([]string{
			"gRPC message exceeds maximum size",                   // Java
			"Invalid protobuf byte sequence",                      // Java
			"message larger than max (",                           // the C core, under C++, Python and Ruby, and Node
			"Exception deserializing request",                     // Python
			"message exceeds the maximum configured message size", // .NET
			"Request Entity Too Large",                            // a proxy, such as ours
		}, has)
}
