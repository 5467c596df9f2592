// Package rotahttp balances HTTP requests over a group of backends.
//
// A [Transport] chooses the backend, watches its health and retries what is safe
// to retry. It fits any [net/http.Client] or [net/http/httputil.ReverseProxy].
// [NewProxy] makes a complete reverse proxy of one, with request IDs, and
// [StatusHandler] shows how the backends are doing.
//
// # Exact rules for retries
//
// Before it tries another backend, a request is resent to the same one if only a connection was
// at fault: once after a stale connection, if it is a read or a repeatable PUT or DELETE, and with any
// method while an HTTP/2 backend retires its connections gracefully.
//
// An HTTP/1 body of up to 16 KiB that breaks off within 10 ms can be retried. Any broken body
// counts against the backend, unless the caller had paused its reading for 250 ms in all. So
// does a body of known length that had stalled for 250 ms when the caller gave up.
//
// In a rescue or hedge, a 5xx or 429 waits for the other attempt. So does a 4xx to a write that
// the other may have caused: any from the duplicate, and a 404, 409, 410 or 412 from the
// original.
package rotahttp
