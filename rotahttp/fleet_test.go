package rotahttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotahttp"
)

// A fleet is a transport with simulated backends, for tests under synctest. Each answers
// in 4 ms with its number.
type fleet struct {
	*rotahttp.Transport
	resumesAt []atomic.Int64 // by backend, in Unix nanoseconds
	writes    atomic.Int64   // that have arrived
}

func newFleet(t *testing.T, size int, cfg config) *fleet {
	f := &fleet{resumesAt: make([]atomic.Int64, size)}
	var addresses []string
	for i := range size {
		addresses = append(addresses, fmt.Sprintf("%s:%d", "backend", 1000+i))
	}
	list, err := rotahttp.Backends(addresses...)
	require.NoError(t, err)
	cfg.Base = roundTripFunc(f.answer)
	f.Transport, err = rotahttp.NewTransport(list, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, f.Close()) })
	return f
}

func (f *fleet) answer(r *http.Request) (*http.Response, error) {
	port, _ := strconv.Atoi(r.URL.Port())
	if r.Method != http.MethodGet {
		f.writes.Add(1)
	}
	if r.URL.Path == "/hangs" {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	select {
	case <-time.After(max(time.Until(time.Unix(0, f.resumesAt[port-1000].Load())), 0) + 4*time.Millisecond):
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: -1, Body: io.NopCloser(strings.NewReader(fmt.Sprint(port - 1000)))}, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func (f *fleet) pause(backend int, length time.Duration) {
	f.resumesAt[backend].Store(time.Now().Add(length).UnixNano())
}

// send returns the status, or 0 after an error.
func (f *fleet) send(method string) int {
	request, _ := http.NewRequest(method, "http://service/", nil)
	response, err := f.RoundTrip(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// traffic starts send at each gap. stop waits for those that have begun.
func (f *fleet) traffic(gap time.Duration, send func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var all sync.WaitGroup
	all.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(gap) {
			all.Go(send)
		}
	})
	return func() { cancel(); all.Wait() }
}
