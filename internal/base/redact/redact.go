// Package redact takes the passwords and queries of URLs out of text that is about to be
// shown. It works on text, since most errors have made text of their URL before rota sees them.
package redact

import (
	"fmt"
	"regexp"
	"strings"
)

const mark = "..."

var (
	// A word ends at a space, unless that is inside a quoted URL or path.
	word = regexp.MustCompile(`[^\s"]*"(?:[\w+.-]+:)?/(?:[^"\\]|\\.)*\S*|\S+`)

	// A password that was not escaped may have any character, so it runs to the last @. The
	// user's name goes too, because a token is often given in its place.
	userInURL = regexp.MustCompile(`(://)(?:[^/\[:]*:(?:\d*[^\d/].*|/.*|\d*)|[^/]+)@`)
	userAlone = regexp.MustCompile(`^([^:@/]*["'=(])?[^/@\[:"'=(]*:[^/].*@`) // as in user:password@host:80

	// This is what is left before the first question mark, if that is inside a password.
	cutPassword = regexp.MustCompile(`(://)[^/@\[:]*:\d*[^\d/@][^@]*$`)

	parameter  = regexp.MustCompile(`^[\w.%\[\]-]+=`)
	endsInPort = regexp.MustCompile(`:\d+$`)

	// net/url repeats the start of a password that has a slash or the like.
	portError = regexp.MustCompile(`invalid port ".*?" after host`)
)

// Text returns text with "..." for the user, password and query of each URL in it.
// Call it before shortening the text, which could cut off the @ that marks a password.
func Text(text string) string {
	if !strings.ContainsAny(text, "?@") {
		return text
	}
	clean := word.ReplaceAllStringFunc(text, func(w string) string {
		url := strings.TrimRight(w, `"'.,:;)]}>`)
		if strings.HasSuffix(url, `\`) && url != w { // an escaped quote is part of it
			url = w[:len(url)+1]
		}
		return URL(url) + w[len(url):]
	})
	if clean == text {
		return text
	}
	return portError.ReplaceAllString(clean, "invalid port after host")
}

// URL is [Text] for one address, which need not be valid and may have spaces.
func URL(url string) string {
	if !strings.ContainsAny(url, "?@") {
		return url
	}
	start, query, _ := strings.Cut(url, "?")
	if strings.Contains(query, "@") && cutPassword.MatchString(start) {
		return cutPassword.ReplaceAllString(start, "${1}"+mark)
	}
	if query != "" && (strings.Contains(start, "/") || endsInPort.MatchString(start) || parameter.MatchString(query)) {
		url = start + "?" + mark
	}
	if strings.Contains(url, "://") {
		return userInURL.ReplaceAllString(url, "${1}"+mark+"@")
	}
	return userAlone.ReplaceAllString(url, "${1}"+mark+"@")
}

// Error returns err itself if its text is clean, and otherwise a wrapper whose text is.
func Error(err error) error {
	if err == nil {
		return nil
	}
	text := fmt.Sprint(err) // which survives a panic in Error, as of a nil pointer
	if clean := Text(text); clean != text {
		return &cleanError{clean, err}
	}
	return err
}

type cleanError struct {
	text  string
	cause error
}

func (e *cleanError) Error() string { return e.text }
func (e *cleanError) Unwrap() error { return e.cause }

// IDs shows the IDs of one list. It numbers those that differ only in what is hidden, since
// two series of a metric must not have the same labels. Make one with IDs{}.
type IDs map[string]int

// Show returns the text for the list's next ID.
func (seen IDs) Show(id string) string {
	shown := URL(id)
	if !strings.Contains(shown, mark) {
		return shown
	}
	if seen[shown]++; seen[shown] > 1 {
		return fmt.Sprintf("%s (%d)", shown, seen[shown])
	}
	return shown
}
