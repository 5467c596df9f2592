package send

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/rotahttp/internal/grpchttp"
	"github.com/rota/rota/rotahttp/internal/wire"
)

// traits are what the user's functions, and the request itself, say about a request.
type traits struct {
	key        rota.Key
	repeatable bool // it is safe to send twice
	hedgeable  bool // it may be sent twice only because it is slow
	longPoll   bool
	grpc       grpchttp.Kind
	deadline   time.Time // the caller's, from its context or grpc-timeout; may be zero
}

var (
	errNoURL     = errors.New("rotahttp: the request has no URL")
	errBodyTaken = errors.New("rotahttp: Key, Repeatable or LongPoll has read the request's body and not put it back")
)

// inspect returns r's traits, and the request to send. The user's functions may read the
// body if they put another in its place, so they get a copy of a request that has one.
// After an error or a panic, the body is closed.
func (s *Settings) inspect(r *http.Request) (*http.Request, traits, error) {
	if r.URL == nil {
		wire.CloseBody(r)
		return r, traits{}, errNoURL
	}
	if !wire.HasBody(r) || s.Key == nil && s.Repeatable == nil && s.LongPoll == nil {
		return r, s.traitsOf(r), nil
	}
	lent, handedOn := &lentBody{body: r.Body}, false
	defer func() {
		if !handedOn {
			_ = lent.Close()
		}
	}()
	r = new(*r)
	r.Body = lent
	t := s.traitsOf(r)
	switch same, _ := r.Body.(*lentBody); {
	case same == lent && lent.read:
		return r, t, errBodyTaken
	case same == lent:
		handedOn = true
	case wire.HasBody(r):
		r.Body, handedOn = &replacedBody{r.Body, lent}, true
	}
	return r, t, nil
}

func (s *Settings) traitsOf(r *http.Request) (t traits) {
	if kind := grpchttp.KindOf(r.Header); kind != grpchttp.None && r.Method == http.MethodPost {
		t.grpc, t.deadline = kind, grpchttp.Deadline(r.Header)
	}
	// A wire client can see this deadline pass before the context does.
	if deadline, ok := r.Context().Deadline(); ok && (t.deadline.IsZero() || deadline.Before(t.deadline)) {
		t.deadline = deadline
	}
	t.repeatable = wire.Safe(r.Method) || s.Repeatable != nil && s.Repeatable(r)
	t.hedgeable = s.Hedges && t.repeatable && !opensTunnel(r)
	t.longPoll = s.LongPoll != nil && s.LongPoll(r)
	if s.Key != nil {
		t.key = s.Key(r)
	}
	return t
}

// opensTunnel reports whether a request asks for a connection of its own, such as a WebSocket.
// A backend may begin a session with the handshake, and end the client's other sessions.
func opensTunnel(r *http.Request) bool {
	for name := range r.Header { // a caller may have set the map directly, in any letter case
		if strings.EqualFold(name, "Upgrade") {
			return true
		}
	}
	return r.Method == http.MethodConnect
}

// A lentBody is the caller's body as the user's functions get it.
type lentBody struct {
	body    io.ReadCloser
	read    bool // some bytes have been taken
	closing sync.Once
}

func (b *lentBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.read = b.read || n > 0
	return n, err
}

func (b *lentBody) Close() (err error) {
	b.closing.Do(func() { err = b.body.Close() })
	return err
}

// A replacedBody has taken the place of another body, which must be closed too.
type replacedBody struct {
	io.ReadCloser
	original io.Closer
}

func (b *replacedBody) Close() error { return errors.Join(b.ReadCloser.Close(), b.original.Close()) }
