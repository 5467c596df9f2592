package rotaprom_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/fleet/rotaprom"
	"github.com/rota/rota/internal/testrig/testserver"
	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/snowflake/segment"
	"github.com/rota/rota/upstream"
)

func TestFiguresAreReadAtScrapeTimeAndTheAlertsUseThem(t *testing.T) {
	group, err := upstream.New([]upstream.Member[int]{{ID: "a", MaxInFlight: 5}}, upstream.Config[int]{})
	require.NoError(t, err)
	defer group.Close()
	ids, err := snowflake.New(snowflake.Config{Worker: 7})
	require.NoError(t, err)
	store, err := snowflake.NewFileStore(t.TempDir())
	require.NoError(t, err)
	orders, err := segment.Open(t.Context(), segment.FromStore(store, 0), "orders", segment.Config{})
	require.NoError(t, err)
	defer orders.Close()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(rotaprom.Group("api", group), rotaprom.Group("web", group), rotaprom.Snowflake("requests", ids), rotaprom.Segment("orders", orders))

	require.NoError(t, ids.Fill(make([]snowflake.ID, 3)))
	_, err = orders.Next(t.Context())
	require.NoError(t, err)
	failed, _ := group.TryAcquire(rota.NoKey)
	failed.Done(upstream.Failure)
	open, _ := group.TryAcquire(rota.NoKey)
	defer open.Done(upstream.Success)

	families, err := registry.Gather()
	require.NoError(t, err)
	got := map[string]float64{}
	for _, family := range families {
		first := family.GetMetric()[0]
		got[strings.TrimPrefix(family.GetName(), "rota_")] = first.GetCounter().GetValue() + first.GetGauge().GetValue()
	}
	assert.Subset(t, got, map[string]float64{
		"member_picks_total": 2, "member_failures_total": 1, "member_in_flight": 1, "member_healthy": 1,
		"snowflake_ids_total": 3, "snowflake_worker": 7, "segment_ids_total": 1, "segment_ids_left": 999,
		"member_limit": 5, "group_shed_total": 0, "group_shedding": 0, "group_members": 1, "segment_stopped": 0,
	})

	got["http_responses_total"] = 0 // from Transport, which has its own test
	alerts, err := os.ReadFile("../examples/kubernetes/alerts.yml")
	require.NoError(t, err)
	for _, name := range regexp.MustCompile(`rota_(\w+)`).FindAllStringSubmatch(string(alerts), -1) {
		assert.Contains(t, got, name[1])
	}
}

func TestNotReadyIsToldFromDraining(t *testing.T) {
	group, err := upstream.New([]upstream.Member[int]{{ID: "a", NotReady: true}, {ID: "b", Draining: true}, {ID: "c"}}, upstream.Config[int]{})
	require.NoError(t, err)
	defer group.Close()
	assert.NoError(t, testutil.CollectAndCompare(rotaprom.Group("api", group), strings.NewReader(`
# HELP rota_member_not_ready 1 if it is listed as not ready, and otherwise 0.
# TYPE rota_member_not_ready gauge
rota_member_not_ready{group="api",member="a"} 1
rota_member_not_ready{group="api",member="b"} 0
rota_member_not_ready{group="api",member="c"} 0
`), "rota_member_not_ready"))
}

func TestAlertsFireForTheirFaults(t *testing.T) {
	output, err := exec.Command(testserver.Promtool(t), "test", "rules", "testdata/alerts_test.yml").CombinedOutput()
	assert.NoError(t, err, "%s", output)
}
