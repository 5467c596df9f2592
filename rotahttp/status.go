package rotahttp

import (
	"fmt"
	"net/http"

	"github.com/rota/rota/rotahttp/internal/statuspage"
	"github.com/rota/rota/upstream"
)

// StatusHandler shows a group's members on a page that refreshes itself. It gives
// JSON instead for a path that ends in ".json", or to a client that asks for it.
//
// It reveals the members' IDs and errors, so serve it only to operators.
func StatusHandler[T any](group *upstream.Group[T]) http.Handler { return statuspage.New(group, nil) }

// StatusHandler is the function [StatusHandler] for the transport's group, with the
// transport's responses and latency added.
func (t *Transport) StatusHandler() http.Handler { return statuspage.New(t.Group(), t.shared.Stats) }

// CombineStatus shows many groups on one page, each under its name. Its JSON has the field "groups",
// a list of what each handler gives, with "name" added. It copies the map.
//
// It panics unless each handler came from [StatusHandler] or [Transport.StatusHandler].
func CombineStatus(handlers map[string]http.Handler) http.Handler {
	pages := make(map[string]*statuspage.Page, len(handlers))
	for name, handler := range handlers {
		page, ok := handler.(*statuspage.Page)
		if !ok {
			panic(fmt.Sprintf("rotahttp: CombineStatus got a %T for %q, and needs the result of StatusHandler", handler, name))
		}
		pages[name] = page
	}
	return statuspage.Combine(pages)
}
