package upstream

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/rota/rota/internal/base/redact"
)

// LogEvents returns a [Config.OnEvent] that logs each change of state. A member that is
// ejected or down is a warning, with its last error. Nil means slog.Default().
func LogEvents(logger *slog.Logger) func(Event) {
	return func(e Event) {
		level, attrs := slog.LevelInfo, []any{"backend", redact.URL(e.ID), "reason", e.Reason}
		if e.Name != "" {
			attrs = append(attrs, "name", e.Name)
		}
		if e.To == Ejected || e.To == Down {
			if level = slog.LevelWarn; e.LastError != "" {
				attrs = append(attrs, "last_error", e.LastError, "last_error_at", e.LastErrorAt)
			}
		}
		cmp.Or(logger, slog.Default()).Log(context.Background(), level, "backend "+e.To.String(), attrs...)
	}
}
