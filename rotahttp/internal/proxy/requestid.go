package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	mathrand "math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rota/rota/snowflake"
)

const (
	idHeader         = "X-Request-Id"
	longestInboundID = 128
)

// WithRequestID gives each request an ID and a line in the access log, and passes it to next.
func WithRequestID(next http.Handler, cfg Config) http.Handler {
	return newHandler(cfg, func(state *requestState, r *http.Request) {
		r = r.WithContext(state)
		if r.Header = r.Header.Clone(); r.Header == nil {
			r.Header = http.Header{}
		}
		r.Header.Set(idHeader, state.id)
		next.ServeHTTP(&state.writer, r)
	})
}

// RequestID returns the ID that a handler of this package gave a request, or "".
func RequestID(ctx context.Context) string {
	if state := stateOf(ctx); state != nil {
		return state.id
	}
	return ""
}

// An idSource never fails to give an ID.
type idSource struct {
	generator   *snowflake.Generator // nil for the default
	keepInbound bool
	log         *slog.Logger
	reportedAt  atomic.Int64 // Unix seconds
}

// defaultIDs is the one piece of package state. Two generators of one process could draw the
// same worker, and would then make the same IDs.
var defaultIDs atomic.Pointer[snowflake.Generator]

func newIDSource(cfg Config) *idSource {
	return &idSource{generator: cfg.IDs, keepInbound: cfg.KeepInboundID, log: cfg.Logger}
}

func (s *idSource) next() (snowflake.ID, error) {
	if g := cmp.Or(s.generator, defaultIDs.Load()); g != nil {
		return g.Next()
	}
	g, err := snowflake.New(snowflake.Config{Datacenter: mathrand.IntN(32), Worker: mathrand.IntN(32)})
	if err != nil {
		return 0, err // the clock is wrong, and may be set right later
	}
	defaultIDs.CompareAndSwap(nil, g)
	return defaultIDs.Load().Next()
}

func (s *idSource) idFor(r *http.Request) string {
	if id := RequestID(r.Context()); id != "" {
		return id
	}
	if inbound := r.Header[idHeader]; s.keepInbound && len(inbound) == 1 && shortAndPrintable(inbound[0]) {
		return inbound[0]
	}
	id, err := s.next()
	if err == nil {
		return id.String()
	}
	random := "random-" + rand.Text()
	if now := time.Now().Unix(); s.reportedAt.Swap(now) != now { // at most once a second
		s.log.ErrorContext(r.Context(), "no snowflake; using random request IDs", "id", random, "error", err)
	}
	return random
}

func shortAndPrintable(id string) bool {
	return id != "" && len(id) <= longestInboundID && !strings.ContainsFunc(id, func(c rune) bool { return c <= ' ' || c > '~' })
}
