package redact_test

import (
	"errors"
	"io"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/internal/base/redact"
)

func TestPasswordsAndQueriesAreHidden(t *testing.T) {
	for text, want := range map[string]string{
		`Get "http://a/b?token=secret": EOF`:                          `Get "http://a/b?...": EOF`,
		`Get "http://a/b?q=x y&t=\"secret\"": EOF`:                    `Get "http://a/b?...": EOF`,
		`url="http://a?q=x secret" failed`:                            `url="http://a?..." failed`,
		`Get "http://a?q=x secr`:                                      `Get "http://a?...`,
		`http://a?f={"t":"secret"}&secret failed`:                     `http://a?... failed`,
		`GET /orders?secret: 500`:                                     `GET /orders?...: 500`,
		`a:80?token=secret`:                                           `a:80?...`,
		`dial redis://:secret@a:6379/0, then amqp://me:secret@b.`:     `dial redis://...@a:6379/0, then amqp://...@b.`,
		`https://secret@a/b`:                                          `https://...@a/b`,
		`postgres://me:12345@[::1]:5432/db`:                           `postgres://...@[::1]:5432/db`,
		`http://me@corp:secret@a`:                                     `http://...@a`,
		`http://me:/secret@a`:                                         `http://...@a`,
		`http://me@corp:sec/ret@a`:                                    `http://...@a`,
		`a:80?secret`:                                                 `a:80?...`,
		`http://me:se@cr/et@a`:                                        `http://...@a`,
		`"http://me:se cret@a"`:                                       `"http://...@a"`,
		`http://me:sec?ret@a`:                                         `http://...`,
		`http://me:secret@a/b?to=x@y&t=secret`:                        `http://...@a/b?...`,
		`http://a:80?to=x@y&t=secret`:                                 `http://a:80?...`,
		`open "me:secret@tcp(a:3306)/db?tls=true"`:                    `open "...@tcp(a:3306)/db?..."`,
		"http://a?secret\nhttp://b?secret":                            "http://a?...\nhttp://b?...",
		`parse "http://me:sec/ret@a": invalid port ":sec" after host`: `parse "http://...@a": invalid port after host`,
	} {
		assert.Equal(t, want, redact.Text(text))
		assert.Equal(t, want, redact.Text(want), "a second pass changes nothing")
	}
}

func TestOtherTextIsKept(t *testing.T) {
	for _, text := range []string{
		"is the server running? ask ops@example.com", "http://a:8080/users/@bob", "http://[::1]:80/@bob", "https://a/@bob",
		"unix:///run/app@1.sock", "unix:/run/app@1.sock", "unix:@abstract", "UPDATE t SET a=?,b=? WHERE c IN (?,?)",
		"Access denied for user 'me'@'10.0.0.1'", "default/cache-0",
	} {
		assert.Equal(t, text, redact.Text(text))
	}
}

func TestErrorKeepsItsCause(t *testing.T) {
	err := redact.Error(&url.Error{Op: "Get", URL: "http://a?secret", Err: io.EOF})
	assert.EqualError(t, err, `Get "http://a?...": EOF`)
	assert.ErrorIs(t, err, io.EOF)
	clean := errors.New("clean")
	assert.Same(t, clean, redact.Error(clean))
	assert.NoError(t, redact.Error(nil))
}

func TestIDsStayDistinct(t *testing.T) {
	ids := redact.IDs{}
	assert.Equal(t, []string{"a", "db://a?...", "db://a?... (2)"}, []string{ids.Show("a"), ids.Show("db://a?x=1"), ids.Show("db://a?x=2")})
}
