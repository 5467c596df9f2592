package rotaotel_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/rotaotel"
	"github.com/rota/rota/upstream"
)

func TestSpanShowsNoPasswordOrQuery(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	backend := upstream.Member[*url.URL]{ID: "http://me:secret@a:1", Value: &url.URL{Scheme: "http", Host: "a:1"}}
	transport, err := rotahttp.NewTransport([]upstream.Member[*url.URL]{backend}, rotahttp.Config{
		WrapAttempt: rotaotel.WrapAttempt(rotaotel.Config{TracerProvider: trace.NewTracerProvider(trace.WithSpanProcessor(spans))}),
		Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.New("socks5://me:secret@tunnel?token=secret refused")
		},
	})
	require.NoError(t, err)
	defer transport.Close()
	_, err = (&http.Client{Transport: transport}).Get("http://service/?token=secret") //nolint:bodyclose // There is no response.
	require.Error(t, err)
	span := spans.Ended()[0]
	assert.Contains(t, span.Status().Description, "tunnel")
	assert.NotContains(t, fmt.Sprint(span.Status(), attributes(span)), "secret")
}
