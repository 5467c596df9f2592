package rotaprom_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/rotaprom"
	"github.com/rota/rota/rotahttp"
)

// Dashboards depend on these. A line may be added to the file, but none may change.
func TestNamesLabelsAndHelpStay(t *testing.T) {
	backends, err := rotahttp.Backends("http://127.0.0.1:1", "http://127.0.0.1:2")
	require.NoError(t, err)
	backends[1].Priority = 1 // so that it is idle
	transport, err := rotahttp.NewTransport(backends, rotahttp.Config{})
	require.NoError(t, err)
	defer transport.Close()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(rotaprom.Transport("api", transport))
	families, err := registry.Gather()
	require.NoError(t, err)

	var got strings.Builder
	for _, f := range families {
		var labels []string
		for _, label := range f.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		fmt.Fprintln(&got, f.GetName(), f.GetType(), labels, f.GetHelp())
	}
	want, err := os.ReadFile("testdata/names.txt")
	require.NoError(t, err)
	assert.Equal(t, string(want), got.String())
}
