// Package trouble lets a feed tell whoever runs it of a failure that it waits out. A feed
// reports any other failure by returning. The listener travels in the context, so that it
// passes through any feed that wraps another.
package trouble

import (
	"context"
	"log/slog"

	"github.com/rota/rota/internal/base/redact"
)

// Message is what a log says of trouble.
const Message = "waiting for a feed of members"

type key struct{}

// WithListener returns the context for a feed.
func WithListener(ctx context.Context, listen func(error)) context.Context {
	return context.WithValue(ctx, key{}, listen)
}

// Report says what a feed is waiting out, or with nil that this is over. With no listener
// it goes to the default log.
func Report(ctx context.Context, err error) {
	err = redact.Error(err)
	if listen, ok := ctx.Value(key{}).(func(error)); ok {
		listen(err)
	} else if err != nil {
		slog.Warn(Message, "error", err)
	}
}
