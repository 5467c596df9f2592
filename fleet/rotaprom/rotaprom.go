// Package rotaprom exports rota's statistics to Prometheus. Its collectors read
// them when scraped, so they cost nothing in between.
package rotaprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota/internal/protocol/metrics"
	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/snowflake/segment"
	"github.com/rota/rota/upstream"
)

// Group collects the group's figures, with the label group, and each member's, with
// the label member too. That is its ID, without a URL's password or query.
func Group[T any](name string, group *upstream.Group[T]) prometheus.Collector {
	return newCollector("group", name, func() metrics.Group { return metrics.Read(group) }, metrics.OfGroup())
}

// Snowflake collects a generator's figures, with the label generator.
func Snowflake(name string, generator *snowflake.Generator) prometheus.Collector {
	type stats = snowflake.Stats
	return newCollector("generator", name, generator.Stats, []metrics.Family[stats]{
		metrics.One("snowflake_ids_total", metrics.Counter, "IDs handed out.", func(s stats) float64 { return float64(s.Issued) }),
		metrics.One("snowflake_waits_total", metrics.Counter, "Sleeps for a spent tick or a rollback.", func(s stats) float64 { return float64(s.Waits) }),
		metrics.One("snowflake_rollbacks_total", metrics.Counter, "Times that the clock went back.", func(s stats) float64 { return float64(s.Rollbacks) }),
		metrics.One("snowflake_store_errors_total", metrics.Counter, "Failures to renew the grant.", func(s stats) float64 { return float64(s.StoreErrors) }),
		metrics.One("snowflake_time_left_seconds", metrics.Gauge, "Until the layout's time field runs out.", func(s stats) float64 { return s.TimeLeft.Seconds() }),
		metrics.One("snowflake_grant_left_seconds", metrics.Gauge, "Until the grant runs out.", func(s stats) float64 { return s.GrantLeft.Seconds() }),
		metrics.One("snowflake_worker", metrics.Gauge, "The worker number in use.", func(s stats) float64 { return float64(s.Worker) }),
	})
}

// Segment collects a generator's figures, with the label generator.
func Segment(name string, generator *segment.Generator) prometheus.Collector {
	type stats = segment.Stats
	return newCollector("generator", name, generator.Stats, []metrics.Family[stats]{
		metrics.One("segment_ids_total", metrics.Counter, "IDs handed out.", func(s stats) float64 { return float64(s.Issued) }),
		metrics.One("segment_waits_total", metrics.Counter, "Waits for a range.", func(s stats) float64 { return float64(s.Waits) }),
		metrics.One("segment_store_errors_total", metrics.Counter, "Fetches that failed.", func(s stats) float64 { return float64(s.StoreErrors) }),
		metrics.One("segment_ids_left", metrics.Gauge, "IDs in hand.", func(s stats) float64 { return float64(s.Left) }),
		metrics.One("segment_stopped", metrics.Gauge, "1 if its counter has gone back, so that it fetches no more.", func(s stats) float64 { return metrics.OneIf(s.Stopped) }),
	})
}
