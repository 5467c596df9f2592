package rotahttp

import (
	"context"

	"github.com/rota/rota/rotahttp/internal/send"
)

// An Attempt describes one sending of a request to one backend.
type Attempt struct {
	Number int    // 1 for a request's first attempt
	Member string // the backend's ID
	Hedge  bool   // it runs beside an earlier attempt that is slow
}

// AttemptOf returns the attempt of a request that is passing [Config.WrapAttempt].
func AttemptOf(ctx context.Context) (Attempt, bool) {
	a, ok := send.AttemptOf(ctx)
	return Attempt(a), ok
}
