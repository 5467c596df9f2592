package rotahttp

import (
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
