package rotahttp_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/rota/rota/rotahttp"
)

func ExampleTransport() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Host, r.URL)
	}))
	defer server.Close()

	backends, _ := rotahttp.Backends(server.URL)
	transport, err := rotahttp.NewTransport(backends, rotahttp.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer transport.Close()

	client := &http.Client{Transport: transport}
	if response, err := client.Get("http://users/ann"); err == nil {
		defer response.Body.Close()
		_, _ = io.Copy(os.Stdout, response.Body)
	}
	// Output: users /ann
}

func ExampleWithRequestID() {
	handler := rotahttp.WithRequestID(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("handling", rotahttp.RequestID(r.Context()))
	}), rotahttp.HandlerConfig{KeepInboundID: true})

	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.Header.Set("X-Request-Id", "from-the-edge")
	handler.ServeHTTP(httptest.NewRecorder(), request)
	// Output: handling from-the-edge
}
