package rotahttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/wire"
	"github.com/rota/rota/upstream"
)

// A call is one request, from its first attempt until it has a response to return.
type call struct {
	cfg      *Config
	group    *upstream.Group[*url.URL]
	backends *backends
	request  *http.Request

	// The proxy sets these.
	interim       wire.InterimHandler
	clientTimeout time.Duration // 0 is none

	body                 requestBody
	repeatable, longPoll bool

	first   attempt  // here to share the call's allocation
	current *attempt // nil before the first
	best    *attempt // the latest that got a response, or nil
}

func (c *call) run() (*http.Response, error) {
	r := c.request
	c.body.init(r)
	defer c.cleanUp()
	if r.URL == nil {
		return nil, errors.New("rotahttp: the request has no URL")
	}
	c.repeatable = wire.Idempotent(r.Method) || c.cfg.Repeatable != nil && c.cfg.Repeatable(r)
	c.longPoll = c.cfg.LongPoll != nil && c.cfg.LongPoll(r)
	c.body.dropIfEmpty()
	l, err := c.acquire()
	if err != nil {
		return nil, err
	}
	c.first.lease, c.current = l, &c.first
	c.first.upload, _ = c.body.open()
	for {
		c.send(c.current)
		if c.current.response != nil {
			c.best.discard()
			c.best = c.current
		}
		if !c.retry() {
			return c.finish()
		}
	}
}

// cleanUp frees all that the call has not handed to its caller, also after a panic
// in one of the user's functions.
func (c *call) cleanUp() {
	c.current.discard()
	c.best.discard()
	c.body.release()
}

func (c *call) acquire() (lease, error) {
	key := rota.NoKey
	if c.cfg.Key != nil {
		key = c.cfg.Key(c.request)
	}
	l, err := c.group.TryAcquire(key)
	if err == nil || !errors.Is(err, upstream.ErrFull) {
		return l, err
	}
	caller := c.request.Context()
	ctx, cancel := context.WithTimeout(caller, c.cfg.ResponseTimeout)
	defer cancel()
	if l, err = c.group.Acquire(ctx, key); err != nil && ctx.Err() != nil && caller.Err() == nil {
		err = fmt.Errorf("%w, still after %v", upstream.ErrFull, c.cfg.ResponseTimeout)
	}
	return l, err
}

// send makes an attempt, and returns once it has a verdict.
func (c *call) send(a *attempt) {
	f := facts{repeatable: c.repeatable}
	a.caller, a.exchange.Interim = c.request.Context(), c.interim
	if client, err := c.backends.clientOf(a.lease); err != nil {
		f.Err = err
	} else {
		a.startTimer(c.cfg.ResponseTimeout, c.clientTimeout, c.longPoll)
		f.Result = a.stopTimer(c.deliver(a, client))
	}
	if a.response = f.Response; a.response != nil {
		f.failed = c.cfg.Failed(a.response)
		f.bodyTruncated = c.repeatable && !f.failed && a.shortBodyBreaksOff()
	}
	if a.response == nil || f.failed || f.bodyTruncated {
		f.callerGone, f.waitingForClient = a.callerGone(), a.timer.waitingForClient()
	}
	a.record(f)
}

// deliver sends the request to one backend, and again if a connection was stale.
func (c *call) deliver(a *attempt, client wire.Client) wire.Result {
	for resends := 0; ; resends++ {
		a.prepare(c.request)
		result := client.Do(&a.exchange)
		if result.Err == nil || !shouldResend(result, wire.Idempotent(c.request.Method), resends) {
			return result
		}
		upload, ok := c.body.open()
		if !ok {
			return result
		}
		a.upload.close()
		a.upload, a.exchange.Fresh = upload, true
		a.timer.waitForBackend(false)
	}
}

// retry reports whether it has made a new attempt the current one.
func (c *call) retry() bool {
	last := c.current
	if !last.retry {
		return false
	}
	upload, ok := c.body.open() // first, so that nothing more of the body is dropped
	if !ok {
		return false
	}
	ctx, cancel := context.WithTimeout(c.request.Context(), c.cfg.ResponseTimeout)
	defer cancel()
	next, err := last.lease.Retry(ctx, last.outcome)
	if err != nil {
		upload.close()
		return false
	}
	c.current = &attempt{lease: next, upload: upload}
	if !last.setAside() {
		last.discard()
		c.best = nil
	}
	return true
}

// finish returns the best response, or the last attempt's error.
func (c *call) finish() (*http.Response, error) {
	last, best := c.current, c.best
	if last.response == nil {
		last.lease.Done(last.outcome)
		if best == nil || last.callerGone() {
			return nil, last.err
		}
	}
	if c.best = nil; best == last {
		c.current = nil
	}
	return best.handOver(), nil
}
