package rotahttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

// exampleTransport starts a backend for each handler. Each is the backup of the one before.
func exampleTransport(cfg rotahttp.Config, handlers ...http.HandlerFunc) (transport *rotahttp.Transport, stop func()) {
	var servers []*backend
	for _, handler := range handlers {
		servers = append(servers, &backend{Server: httptest.NewServer(handler), scheme: "http"})
	}
	transport, err := rotahttp.NewTransport(inOrder(servers...), cfg)
	if err != nil {
		panic(err)
	}
	return transport, func() {
		_ = transport.Close()
		for _, server := range servers {
			server.Close()
		}
	}
}

func ExampleConfig_retry() {
	transport, stop := exampleTransport(rotahttp.Config{
		Retry: func(r *http.Response) bool { return r.StatusCode == http.StatusTooManyRequests },
	}, answer(http.StatusTooManyRequests), answer(http.StatusCreated))
	defer stop()

	response, err := (&http.Client{Transport: transport}).Post("http://models/run", "text/plain", strings.NewReader("work"))
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	fmt.Println(response.Status, transport.Stats().Requests, transport.Group().Totals().Retries)
	// Output: 201 Created 1 1
}

func ExampleAttemptOf() {
	transport, stop := exampleTransport(rotahttp.Config{WrapAttempt: func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(r *http.Request) (*http.Response, error) {
			attempt, _ := rotahttp.AttemptOf(r.Context())
			fmt.Printf("%+v\n", attempt)
			return next.RoundTrip(r)
		})
	}}, answer(http.StatusServiceUnavailable), answer(http.StatusOK))
	defer stop()

	if response, err := (&http.Client{Transport: transport}).Get("http://service/"); err == nil {
		response.Body.Close()
	}
	// Output:
	// {Number:1 Member:0 Hedge:false}
	// {Number:2 Member:1 Hedge:false}
}

func ExampleTransport_rescue() {
	transport, stop := exampleTransport(rotahttp.Config{}, stall, answer(http.StatusOK))
	defer stop()

	// The first backend never answers. Once the traffic shows that, its requests move.
	var requests sync.WaitGroup
	for transport.Group().Stats()[0].Ejections == 0 {
		requests.Go(func() {
			if response, err := (&http.Client{Transport: transport}).Get("http://service/"); err == nil {
				response.Body.Close()
			}
		})
		time.Sleep(50 * time.Millisecond)
	}
	requests.Wait()
	fmt.Println("lost:", transport.Stats().Responses["error"])
	// Output: lost: 0
}

func ExampleHandlerConfig_stickyCookie() {
	transport, stop := exampleTransport(rotahttp.Config{}, answer(http.StatusOK))
	defer stop()
	proxy := rotahttp.NewProxy(transport, rotahttp.HandlerConfig{StickyCookie: "backend"})

	response := httptest.NewRecorder()
	proxy.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	cookie := response.Result().Cookies()[0]
	fmt.Println(cookie.Name, cookie.HttpOnly)
	// Output: backend true
}

func ExampleRules() {
	transport, stop := exampleTransport(rotahttp.Config{}, answer(http.StatusOK), answer(http.StatusAccepted))
	defer stop()
	// This route has its own timeout and only the second backend. It shares all else.
	reports := transport.With(rotahttp.Rules{
		Timeout: 2 * time.Minute,
		Only:    func(_ *http.Request, m upstream.Member[*url.URL]) bool { return m.ID == "1" },
	})

	for _, via := range []*rotahttp.Transport{transport, reports} {
		response, err := (&http.Client{Transport: via}).Get("http://service/")
		if err != nil {
			panic(err)
		}
		response.Body.Close()
		fmt.Println(response.Status)
	}
	// Output:
	// 200 OK
	// 202 Accepted
}
