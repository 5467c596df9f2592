package nethttp

import (
	"net/http"
	"net/textproto"
	"sync"

	"github.com/rota/rota/rotahttp/internal/wire"
)

// A real backend sends one or two 1xx responses. When this many wait, more are dropped.
const maxWaitingInterims = 8

// An interimQueue takes 1xx responses off the goroutine that reads the connection.
// The handler may block on a slow client, which must not stop the other streams.
type interimQueue struct {
	handler wire.InterimHandler
	passing sync.WaitGroup

	mu      sync.Mutex   // guards the rest
	waiting chan interim // nil until the first
	closed  bool
}

type interim struct {
	status int
	header http.Header
}

func (q *interimQueue) add(status int, header textproto.MIMEHeader) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil
	}
	if q.waiting == nil {
		q.waiting = make(chan interim, maxWaitingInterims)
		q.passing.Go(func() {
			for next := range q.waiting {
				q.handler.Interim(next.status, next.header)
			}
		})
	}
	select {
	case q.waiting <- interim{status, http.Header(header)}:
	default:
	}
	return nil
}

// close returns when the waiting responses have been passed on.
func (q *interimQueue) close() {
	q.mu.Lock()
	if q.closed = true; q.waiting != nil {
		close(q.waiting)
	}
	q.mu.Unlock()
	q.passing.Wait()
}
