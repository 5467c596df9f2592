// Package rotahttp balances HTTP requests over a group of backends.
//
// A [Transport] chooses the backend, watches its health and retries what is safe
// to retry. It fits any [net/http.Client] or [net/http/httputil.ReverseProxy].
// [NewProxy] makes a complete reverse proxy of one, with request IDs, and
// [StatusHandler] shows how the backends are doing.
package rotahttp
