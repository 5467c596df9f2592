package grpchttp

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/upstream"
)

func TestKindComesFromTheContentType(t *testing.T) {
	for text, want := range map[string]Kind{
		"application/grpc": Native, "application/grpc+proto": Native, "application/grpc-web;x=1": Web,
		"application/grpc-web-text+proto": WebText, "application/grpcx": None, "text/plain": None,
	} {
		assert.Equal(t, want, KindOf(http.Header{"Content-Type": {text}}), text)
	}
}

func TestDeadlineIgnoresATimeoutThatIsInvalidOrOverAYear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		of := func(text string) time.Time { return Deadline(http.Header{"Grpc-Timeout": {text}}) }
		assert.Equal(t, 250*time.Millisecond, time.Until(of("250m")))
		for _, text := range []string{"", "5", "5x", "-5S", "8761H"} {
			assert.Zero(t, of(text), text)
		}
	})
}

func TestStatusThatIsSetCanBeRead(t *testing.T) {
	fields := http.Header{}
	assert.Equal(t, upstream.Failure, Outcome(fields))
	SetStatus(fields, "", http.StatusBadGateway, "a%b")
	assert.Equal(t, "14", fields.Get(StatusField))
	assert.ErrorContains(t, Cause(fields), "Bad Gateway; request ID a%b")
}
