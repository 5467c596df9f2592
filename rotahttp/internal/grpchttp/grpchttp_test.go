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

func TestMessageIsPercentDecodedAsFarAsItIsValid(t *testing.T) {
	for text, want := range map[string]string{"a%20b+c": "a b+c", "%E2%98%ba": "☺", "100% of%20it%2": "100% of it%2", "%+1%": "%+1%"} {
		assert.EqualError(t, Cause(http.Header{StatusField: {"8"}, MessageField: {text}}), "gRPC status RESOURCE_EXHAUSTED: "+want)
	}
	tooLarge := http.Header{StatusField: {"8"}, MessageField: {"Received%20message%20larger%20than%20max%20(5%20vs%201)"}}
	assert.Equal(t, upstream.Success, Outcome(tooLarge))
	SetStatus(tooLarge, "", http.StatusRequestEntityTooLarge, "1")
	assert.Equal(t, upstream.Success, Outcome(tooLarge))
}

func TestTimeoutIsLoweredToWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			stated string
			left   time.Duration
			want   string
		}{
			{"30S", 29 * time.Second, "29000000u"},
			{"30S", 29*time.Second + 1, "29000001u"},
			{"30S", 30*time.Second - 999*time.Microsecond, "30S"},
			{"30S", -time.Second, "1n"},
			{"1S", 99_999_999, "99999999n"},
			{"8760H", 8000 * time.Hour, "28800000S"},
			{"soon", time.Second, "soon"},
			{"", time.Second, ""},
		} {
			header := http.Header{timeoutField: {c.stated}}
			assert.Equal(t, c.want, WithTimeLeft(header, time.Now().Add(c.left)).Get(timeoutField))
			assert.Equal(t, c.stated, header.Get(timeoutField))
		}
	})
}
