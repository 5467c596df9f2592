package rotahttp_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

func TestLoginHasItsOwnConnectionAndIsNotShared(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(raw(t, func(conn net.Conn, in *bufio.Reader) {
		for steps := 0; ; {
			request, err := http.ReadRequest(in)
			if err != nil {
				return
			}
			steps += len(request.Header["Authorization"])
			fmt.Fprintf(conn, "HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n", map[bool]int{false: 401, true: 200}[steps >= 2])
		}
	})), config{})
	const step = "GET / HTTP/1.1\r\nHost: x\r\nAuthorization: ntlm abc\r\n\r\n"
	user := r.dial(step)
	require.Equal(t, 401, user.response().StatusCode)
	assert.Equal(t, 401, r.dial(step).response().StatusCode, "another client cannot finish the login")
	fmt.Fprint(user, step)
	assert.Equal(t, 200, user.response().StatusCode)
	assert.Equal(t, 401, r.get().StatusCode)
}

func TestEarlyRefusalOfAnUploadReachesTheClient(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(saying(t, "HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")), config{})
	body := make([]byte, 4<<20)
	for range 20 {
		client := r.dial(fmt.Sprintf("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n", len(body)))
		go func() { _, _ = client.Write(body) }()
		require.Equal(t, 413, client.response().StatusCode)
		client.hangUp()
	}
	assert.Zero(t, r.failures())
}

const halfOfTen = "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhello"

func TestShortResponseThatBreaksOff(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder(saying(t, halfOfTen), serve(t, answer(200))), config{Group: groupConfig{Ejection: upstream.Ejection{Disabled: true}}})
	eventually(t, func() bool { // it is retried if it breaks within the wait for a short body
		text, _ := io.ReadAll(r.dial(plainGet).response().Body)
		return string(text) == "backend says 200"
	})
	text, err := io.ReadAll(r.dial("POST / HTTP/1.1\r\nHost: x\r\n\r\n").response().Body)
	assert.Equal(t, "hello", string(text))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func stallsInBody(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Length", "10")
	fmt.Fprint(w, "hello")
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

func TestStallInMidBodyIsPassedOnAndBlamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, stallsInBody)), config{})
	client := r.dial(plainGet)
	_, err := io.ReadFull(client.response().Body, make([]byte, 5))
	require.NoError(t, err)
	time.Sleep(400 * time.Millisecond)
	client.hangUp()
	assert.Equal(t, 1, r.failures())

	cfg := config{HealthPath: "/"}
	cfg.Group.Check.Interval = 100 * time.Millisecond
	checked := newRig(t, members(serve(t, stallsInBody)), cfg)
	eventually(t, func() bool { return checked.stat(0).State == upstream.Down })
}

func TestTroubleThatIsNotTheBackendsBlamesNobody(t *testing.T) {
	t.Parallel()
	unknown := newRig(t, members(serve(t, answer(501))), config{})
	assert.Equal(t, 501, unknown.do("PROPFIND", "").StatusCode)
	assert.Zero(t, unknown.failures())

	cfg := config{HealthPath: "/", Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, os.NewSyscallError("socket", syscall.EMFILE)
	}}
	cfg.Group.Check.Interval, cfg.Group.Check.Timeout = time.Millisecond, time.Minute
	noFiles := newRig(t, members(serve(t, echo)), cfg)
	assert.Equal(t, 503, noFiles.get().StatusCode)
	assert.Zero(t, noFiles.failures())

	paused := newRig(t, members(saying(t, "HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\nhello")), config{})
	response, err := (&http.Client{Transport: paused}).Get("http://service/")
	require.NoError(t, err)
	time.Sleep(300 * time.Millisecond)
	_, err = io.ReadAll(response.Body)
	require.Error(t, err)
	assert.Zero(t, paused.failures())
	assert.Equal(t, upstream.Healthy, noFiles.stat(0).State)
}

func TestStalledClientIsCutOff(t *testing.T) {
	t.Parallel()
	impatient := func(cfg *rotahttp.HandlerConfig) { cfg.ClientTimeout = 100 * time.Millisecond }
	r := newRig(t, members(serve(t, stall)), config{}, impatient)
	text, err := io.ReadAll(r.dial(halfAnUpload))
	require.NoError(t, err, "the connection is closed")
	assert.Contains(t, string(text), "HTTP/1.1 408")
	assert.Zero(t, r.failures())

	r = newRig(t, members(serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for chunk, err := make([]byte, 64<<10), error(nil); err == nil; {
			_, err = w.Write(chunk)
		}
	})), config{}, impatient)
	r.dial(plainGet).response()
	assert.Zero(t, r.failures())
	r.log.await(t, "the client stopped taking the response")
}

func TestTimeoutsEndAStalledUploadOverBase(t *testing.T) {
	t.Parallel()
	base := new(http.Transport)
	defer base.CloseIdleConnections()
	r := newRig(t, members(serve(t, stall)), config{Base: base, Timeout: 50 * time.Millisecond})
	assert.Equal(t, 504, readAll(t, r.dial(halfAnUpload).response()).StatusCode)
	assert.Zero(t, r.failures())

	r = newRig(t, members(serve(t, stall)), config{Base: base}, func(cfg *rotahttp.HandlerConfig) { cfg.ClientTimeout = 50 * time.Millisecond })
	assert.Equal(t, 408, readAll(t, r.dial(halfAnUpload).response()).StatusCode)
	assert.Zero(t, r.failures())
}

func TestPanicInACallbackLeaksNoLease(t *testing.T) {
	t.Parallel()
	for _, cfg := range []config{
		{Failed: func(*http.Response) bool { panic("bug") }},
		{Repeatable: func(*http.Request) bool { panic("bug") }},
		{LongPoll: func(*http.Request) bool { panic("bug") }},
		{Dial: func(context.Context, string, string) (net.Conn, error) { panic("bug") }},
	} {
		for _, scheme := range []string{"http", "h2c"} {
			r := newRig(t, members(serveAs(t, scheme, echo)), cfg)
			assert.Panics(t, func() { _, _ = (&http.Client{Transport: r}).Post("http://service/", "", strings.NewReader("x")) })
			assert.Zero(t, r.total().InFlight)
		}
	}
}

func TestHostSurvivesARedirect(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/old" {
			http.Redirect(w, r, "/new", http.StatusFound)
		} else {
			fmt.Fprint(w, r.Host)
		}
	})), config{})
	response, err := (&http.Client{Transport: r}).Get("http://service/old")
	require.NoError(t, err)
	assert.Equal(t, "service", readAll(t, response).text)
}

func TestMemberFollowsItsNewURL(t *testing.T) {
	t.Parallel()
	old := serve(t, answer(200))
	r := newRig(t, members(old), config{})
	r.get()
	require.NoError(t, r.Group().Update(members(serve(t, answer(201)))))
	assert.Equal(t, 201, r.get().StatusCode)
	eventually(t, func() bool { return old.open.Load() == 0 })
}

func TestCancelWithoutReadingReachesTheBackend(t *testing.T) {
	t.Parallel()
	b := serve(t, stallsInBody)
	r := newRig(t, members(b), config{})
	ctx, cancel := context.WithCancel(t.Context())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://service/", nil)
	require.NoError(t, err)
	response, err := r.RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	cancel()
	eventually(t, func() bool { return b.open.Load() == 0 })
}

func TestTrailerAfterABodyWithALengthReachesTheClient(t *testing.T) {
	t.Parallel()
	r := newRig(t, members(serveAs(t, "h2c", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", "Sum")
		fmt.Fprint(w, "short")
		w.Header().Set("Sum", "1")
	})), config{})
	assert.Equal(t, "1", r.get().Trailer.Get("Sum"))
}
