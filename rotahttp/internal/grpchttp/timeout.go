package grpchttp

import (
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A timeout is at most eight digits, and then the letter of a unit.
const (
	timeoutField = "Grpc-Timeout"
	maxTimeout   = 99_999_999
	unitLetters  = "numSMH"
)

func unitAt(i int) time.Duration {
	return [...]time.Duration{time.Nanosecond, time.Microsecond, time.Millisecond, time.Second, time.Minute, time.Hour}[i]
}

// timeoutIn ignores a timeout that is invalid, or over a year.
func timeoutIn(header http.Header) (timeout time.Duration, ok bool) {
	text := header.Get(timeoutField)
	if len(text) < 2 {
		return 0, false
	}
	i := strings.IndexByte(unitLetters, text[len(text)-1])
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 32)
	if err != nil || i < 0 || time.Duration(n) > 365*24*time.Hour/unitAt(i) {
		return 0, false
	}
	return time.Duration(n) * unitAt(i), true
}

// Deadline returns when a gRPC call's own timeout ends, or the zero time.
func Deadline(header http.Header) time.Time {
	if timeout, ok := timeoutIn(header); ok {
		return time.Now().Add(timeout)
	}
	return time.Time{}
}

// negligibleWait is about what the way to a backend takes, which no timeout allows for either.
// A call that has waited less is spared a copy of its header.
const negligibleWait = time.Millisecond

// WithTimeLeft returns a call's header with its timeout, if it has one, lowered to end at
// the deadline. It leaves header unchanged.
func WithTimeLeft(header http.Header, deadline time.Time) http.Header {
	stated, ok := timeoutIn(header)
	if !ok {
		return header
	}
	left := max(time.Until(deadline), time.Nanosecond)
	if stated-left < negligibleWait {
		return header
	}
	// It is rounded up: a server that gave up before the deadline would be blamed for that.
	for i := 0; ; i++ {
		if n := (left + unitAt(i) - 1) / unitAt(i); n <= maxTimeout {
			header = maps.Clone(header)
			header[timeoutField] = []string{strconv.Itoa(int(n)) + unitLetters[i:i+1]}
			return header
		}
	}
}
