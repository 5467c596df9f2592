package member

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/rota/rota/internal/base/redact"
)

// A lastError is immutable. It keeps only text, since an error can hold on to a whole request.
type lastError struct {
	text string
	at   time.Time
}

// SetLastError ignores nil. It must come before the change of state that err causes, so
// that the event has it.
func (n *Node) SetLastError(err error) {
	if err != nil {
		n.lastError.Store(&lastError{ErrorText(err), time.Now()})
	}
}

// LastError returns its text, and when it happened.
func (n *Node) LastError() (text string, at time.Time) {
	if e := n.lastError.Load(); e != nil {
		return e.text, e.at
	}
	return "", time.Time{}
}

// maxErrorBytes has room for a certificate's error with a few host names.
const maxErrorBytes = 300

// ErrorText returns one short line of valid UTF-8. A member may have chosen the words.
func ErrorText(err error) string {
	const cut = "…"
	text := redact.Text(fmt.Sprint(err)) // Sprint survives a panic in Error, as of a nil pointer
	var line strings.Builder
	for _, r := range text {
		if !unicode.IsPrint(r) {
			r = ' '
		}
		if line.Len()+len(string(r)) > maxErrorBytes-len(cut) {
			return line.String() + cut
		}
		line.WriteRune(r)
	}
	return line.String()
}
