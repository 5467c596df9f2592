package http1

import (
	"bufio"
	"bytes"
	"math"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// This file decides whether a connection may carry another request. In doubt it may
// not: a new connection is cheap, and a response to the wrong client is not.

// reusable judges by the response, and by the bytes of its head.
func reusable(r *http.Response, head []byte, login string) bool {
	switch request := r.Request; {
	case r.Close, request.Close, httpguts.HeaderValuesContainsToken(request.Header["Connection"], "close"):
		return false
	case request.Method == http.MethodConnect:
		return false // the backend may now take it for a tunnel
	case login != "" && r.StatusCode != http.StatusUnauthorized && r.StatusCode != http.StatusProxyAuthRequired:
		return false // it may now be logged in
	default:
		return !framingInDoubt(r, head)
	}
}

// framingInDoubt reports whether the backend may end the response elsewhere than
// net/http does. The parser hides some of the fields that would show it.
func framingInDoubt(r *http.Response, head []byte) bool {
	var hasLength, hasEncoding bool
	_, fields, _ := bytes.Cut(head, []byte("\n"))
	for line := range bytes.Lines(fields) {
		name, _, isField := bytes.Cut(line, []byte(":"))
		if isField && (bytes.IndexByte(name, ' ') >= 0 || bytes.IndexByte(name, '\t') >= 0) {
			return true // as in "Content-Length : 5", or a folded line
		}
		hasLength = hasLength || isNamed(name, "Content-Length")
		hasEncoding = hasEncoding || isNamed(name, "Transfer-Encoding")
	}
	if r.StatusCode == http.StatusNoContent {
		return hasEncoding || hasLength && r.Header.Get("Content-Length") != "0"
	}
	return hasEncoding && (hasLength || r.ProtoMinor == 0)
}

func isNamed[Text string | []byte](name Text, want string) bool {
	return len(name) == len(want) && strings.EqualFold(string(name), want)
}

// restoreConnectionHeader undoes the parser's removal of a Connection field that has
// "close" in it. The field may also name others, which a proxy must remove.
func restoreConnectionHeader(r *http.Response, head []byte) {
	if !r.Close || r.Header["Connection"] != nil {
		return
	}
	_, fields, _ := bytes.Cut(head, []byte("\n"))
	header, _ := textproto.NewReader(bufio.NewReaderSize(bytes.NewReader(fields), len(fields))).ReadMIMEHeader()
	if values := header["Connection"]; len(values) > 1 || len(values) == 1 && !strings.EqualFold(values[0], "close") {
		r.Header["Connection"] = values
	}
}

// loginOf returns a name for the client if its request logs in with NTLM or
// Negotiate, and otherwise "". Those log in a connection, not a request. The
// connection is kept between the steps of one client's login, and closed after it.
func loginOf(r *http.Request) string {
	for _, name := range [...]string{"Authorization", "Proxy-Authorization"} {
		for _, value := range r.Header[name] {
			for _, scheme := range [...]string{"NTLM", "Negotiate", "Kerberos"} {
				if value = strings.TrimSpace(value); len(value) >= len(scheme) && strings.EqualFold(value[:len(scheme)], scheme) {
					return "from " + r.RemoteAddr
				}
			}
		}
	}
	return ""
}

// statedIdleLimit reads "Keep-Alive: timeout=5". It stays a second under that, or
// half for a short one, so that a request cannot cross the backend's close.
func statedIdleLimit(header http.Header) time.Duration {
	for _, value := range header["Keep-Alive"] {
		for parameter := range strings.SplitSeq(value, ",") {
			name, text, _ := strings.Cut(parameter, "=")
			seconds, err := strconv.ParseUint(strings.Trim(text, ` "`), 10, 32)
			if err == nil && strings.EqualFold(strings.TrimSpace(name), "timeout") {
				stated := time.Duration(seconds) * time.Second
				return max(stated-time.Second, stated/2)
			}
		}
	}
	return math.MaxInt64
}
