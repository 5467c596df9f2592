package send

import (
	"errors"
	"net/http"
	"time"
)

// A call is one request, from its first attempt until it has a result.
type call struct {
	*Sender
	options Options
	traits
	request *http.Request
	body    requestBody
	race    race
	result  Result

	began    time.Time
	giveUpAt time.Time // from Settings.Timeout; may be zero
	needsTLS bool

	first   attempt  // here to share the call's allocation
	current *attempt // the one that decided the latest race
}

func (c *call) run() {
	if c.request, c.traits, c.result.Err = c.settings.inspect(c.request); c.result.Err != nil {
		return
	}
	c.result.Deadline = c.deadline
	if c.longPoll {
		c.giveUpAt = time.Time{}
	}
	c.body.init(c.request, c.settings.RetryBuffer, &c.shared.buffers)
	defer c.cleanUp()
	c.first.call, c.first.upload, c.current = c, c.body.openFirst(), &c.first
	if c.first.lease, c.result.Err = c.acquire(); c.result.Err != nil {
		return
	}
	for again := true; again; again = c.retry() {
		c.current = c.race.run(c.current)
	}
	c.finish()
	c.result.Tried = c.tried()
}

// cleanUp frees all that the call has not handed to its caller, also after a panic
// in one of the user's functions.
func (c *call) cleanUp() {
	c.current.discard()
	c.race.kept.discard()
	c.body.release()
}

// callerGone reports whether the caller has given up.
func (c *call) callerGone() bool { return c.request.Context().Err() != nil || expired(c.deadline) }

// retry reports whether it has made a new attempt the current one.
func (c *call) retry() bool {
	last := c.current
	if kept := c.race.kept; !last.retry || kept != nil && kept.refusesWrite() { // another would get the same
		return false
	}
	upload, ok := c.body.open() // first, so that nothing more of the body is dropped
	if !ok {
		return false
	}
	next, err := c.acquireNext(last)
	if err != nil {
		upload.close()
		return false
	}
	c.current = &attempt{call: c, lease: next, upload: upload}
	c.race.setAside(last)
	return true
}

// finish sets the result: the latest response, or the last attempt's error.
func (c *call) finish() {
	r, from := &c.result, &c.current
	r.Attempts, r.Hedged, r.Rescued = c.race.attempts, c.race.hedged, c.race.rescued
	if last := c.current; last.response == nil {
		last.lease.Done(last.outcome)
		// An earlier 503 or 429 would tell the caller that a write is not running, and it may be.
		if c.race.kept == nil || last.arrived && !c.repeatable || last.unwanted() && !errors.Is(last.err, errOutOfTime) {
			r.Err = last.err
			return
		}
		from = &c.race.kept
	}
	a := *from
	*from = nil
	r.Response, r.UploadEnded = a.handOver(), a.upload.whenClosed()
	r.Member, r.Backend, r.CutOff = a.lease.Node().ID(), a.lease.Value(), c.shared.open.tunnels
}
