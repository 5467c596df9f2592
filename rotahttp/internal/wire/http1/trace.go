package http1

import (
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"time"
)

// A trace calls the hooks that a request's context has, if any.
type trace struct{ hooks *httptrace.ClientTrace }

func traceOf(r *http.Request) trace { return trace{httptrace.ContextClientTrace(r.Context())} }

func (t trace) getConn(address string) {
	if t.hooks != nil && t.hooks.GetConn != nil {
		t.hooks.GetConn(address)
	}
}

func (t trace) gotConn(c *conn) {
	if t.hooks != nil && t.hooks.GotConn != nil {
		info := httptrace.GotConnInfo{Conn: c.Conn}
		if !c.idleSince.IsZero() {
			info.Reused, info.WasIdle, info.IdleTime = true, true, time.Since(c.idleSince)
		}
		t.hooks.GotConn(info)
	}
}

func (t trace) wroteHeaders(r *http.Request) {
	if t.hooks != nil && t.hooks.WroteHeaderField != nil {
		for name, values := range r.Header {
			t.hooks.WroteHeaderField(name, values)
		}
	}
	if t.hooks != nil && t.hooks.WroteHeaders != nil {
		t.hooks.WroteHeaders()
	}
}

func (t trace) wait100Continue() {
	if t.hooks != nil && t.hooks.Wait100Continue != nil {
		t.hooks.Wait100Continue()
	}
}

func (t trace) wroteRequest(err error) {
	if t.hooks != nil && t.hooks.WroteRequest != nil {
		t.hooks.WroteRequest(httptrace.WroteRequestInfo{Err: err})
	}
}

func (t trace) gotFirstResponseByte() {
	if t.hooks != nil && t.hooks.GotFirstResponseByte != nil {
		t.hooks.GotFirstResponseByte()
	}
}

func (t trace) gotInterim(r *http.Response) error {
	if t.hooks != nil && t.hooks.Got100Continue != nil && r.StatusCode == http.StatusContinue {
		t.hooks.Got100Continue()
	}
	if t.hooks != nil && t.hooks.Got1xxResponse != nil {
		return t.hooks.Got1xxResponse(r.StatusCode, textproto.MIMEHeader(r.Header))
	}
	return nil
}

func (t trace) putIdleConn() {
	if t.hooks != nil && t.hooks.PutIdleConn != nil {
		t.hooks.PutIdleConn(nil)
	}
}
