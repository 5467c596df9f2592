package send

import (
	"context"
	"errors"
	"net/http"

	"github.com/rota/rota/rotahttp/internal/wire"
)

// An Attempt describes one sending of a request to one backend.
type Attempt struct {
	Number int    // 1 for a request's first attempt
	Member string // the backend's ID
	Hedge  bool   // it runs beside an earlier attempt that is slow
}

// AttemptOf returns the attempt of a request that is passing the wrapper of [Wrap].
func AttemptOf(ctx context.Context) (Attempt, bool) {
	if s, ok := ctx.Value(sendingKey{}).(*sending); ok {
		return s.Attempt, true
	}
	return Attempt{}, false
}

// Wrap returns the value for Settings.Wrapped. It calls wrapper, unless that is nil.
func Wrap(wrapper func(http.RoundTripper) http.RoundTripper) http.RoundTripper {
	if wrapper == nil {
		return nil
	}
	return wrapper(attemptSender{})
}

// A sending is how the two ends of the user's wrapper find each other.
type sending struct {
	Attempt
	client   wire.Client
	exchange *wire.Exchange
	upload   *upload     // may be nil
	result   wire.Result // the latest from client
	sentBody bool        // client has been given a body, and closes upload with it
}

type sendingKey struct{}

// do sends the prepared request, through the user's wrapper if there is one.
func (a *attempt) do(client wire.Client) wire.Result {
	if a.call.settings.Wrapped == nil {
		return client.Do(&a.exchange)
	}
	s := &sending{Attempt: Attempt{a.number, a.lease.Node().ID(), a.hedge}, client: client, exchange: &a.exchange, upload: a.upload}
	s.result.Fault = wire.RequestFault // if the wrapper fails before it sends
	r := a.exchange.Request.WithContext(context.WithValue(a.call.request.Context(), sendingKey{}, s))
	if r.Header = r.Header.Clone(); r.Header == nil {
		r.Header = http.Header{}
	}
	response, err := a.call.settings.Wrapped.RoundTrip(r)
	if !s.sentBody {
		a.upload.close()
	}
	if err != nil {
		s.result.Response, s.result.Err = nil, err
		return s.result
	}
	if response.Request == nil {
		response.Request = r
	}
	if response.Body == nil {
		response.Body = http.NoBody
	}
	return wire.Result{Response: response, Delivery: wire.Perhaps}
}

// attemptSender is the RoundTripper inside the user's wrapper.
type attemptSender struct{}

func (attemptSender) RoundTrip(r *http.Request) (*http.Response, error) {
	s, ok := r.Context().Value(sendingKey{}).(*sending)
	if !ok {
		wire.CloseBody(r)
		return nil, errors.New("WrapAttempt must keep the request's context")
	}
	if s.upload != nil && wire.HasBody(r) {
		if own, _ := r.Body.(*upload); own != s.upload {
			r = new(*r)
			r.Body = &replacedBody{r.Body, s.upload}
		}
		s.sentBody = true
	}
	earlier := s.result.Delivery // a wrapper may send more than once
	s.exchange.Request = r
	s.result = s.client.Do(s.exchange)
	s.result.Delivery = max(s.result.Delivery, earlier)
	return s.result.Response, s.result.Err
}
