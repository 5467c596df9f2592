// Package rotaprom exports rota's statistics to Prometheus. Its collectors read
// them when scraped, so they cost nothing in between.
package rotaprom

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/snowflake/segment"
	"github.com/rota/rota/upstream"
)

const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue

// Group collects the group's figures, with the label group, and each member's, with
// the label member too. That is its ID, without a URL's password or query.
func Group[T any](name string, group *upstream.Group[T]) prometheus.Collector {
	type stats = upstream.Stats
	c := &collector[stats]{constant: prometheus.Labels{"group": name}}
	c.read = func() []stats {
		members, ids := group.Stats(), redact.IDs{}
		for i := range members {
			members[i].ID = ids.Show(members[i].ID)
		}
		return members
	}
	c.label, c.labelOf = []string{"member"}, func(s stats) []string { return []string{s.ID} }
	c.add("member_picks_total", counter, "Attempts sent to the member.", func(s stats) float64 { return float64(s.Picks) })
	c.add("member_failures_total", counter, "Attempts that failed or could not reach it.", func(s stats) float64 { return float64(s.Failures) })
	c.add("member_busy_total", counter, "Attempts that it declined for lack of room.", func(s stats) float64 { return float64(s.Busy) })
	c.add("member_abandoned_total", counter, "Attempts whose callers gave up before its answer.", func(s stats) float64 { return float64(s.Abandoned) })
	c.add("member_ejections_total", counter, "Times that it was ejected.", func(s stats) float64 { return float64(s.Ejections) })
	c.add("member_in_flight", gauge, "Its open leases.", func(s stats) float64 { return float64(s.InFlight) })
	c.add("member_limit", gauge, "The most leases that it may have now, or +Inf.", limitOf)
	c.add("member_latency_seconds", gauge, "A moving average of its time to answer.", func(s stats) float64 { return s.Latency.Seconds() })
	c.add("member_healthy", gauge, "1 if its state is healthy, and otherwise 0.", func(s stats) float64 { return oneIf(s.State == upstream.Healthy) })
	// These have labels of their own, so that a change does not break the series above.
	c.addInfo("member_info", "1, with its name and zone.", []string{"name", "zone"}, func(s stats) []string {
		return []string{strings.ToValidUTF8(s.Name, "?"), strings.ToValidUTF8(s.Zone, "?")}
	})
	c.addInfo("member_state", "1, with its state.", []string{"state"}, func(s stats) []string { return []string{s.State.String()} })
	c.addInfo("member_idle", "1, with the reason, while it is healthy but passed over.", []string{"reason"}, func(s stats) []string {
		if s.Idle == "" {
			return nil
		}
		return []string{s.Idle}
	})
	return both{c, both{groupTotals(name, group), groupList(name, group.ListStats)}}
}

// groupList reports no age until the group has had a list.
func groupList(name string, read func() upstream.ListStats) prometheus.Collector {
	type stats = upstream.ListStats
	age := single("group", name, read)
	age.read = func() []stats {
		return slices.DeleteFunc([]stats{read()}, func(s stats) bool { return s.UpdatedAt.IsZero() })
	}
	age.add("group_list_age_seconds", gauge, "The time since it last accepted a list of members.", func(s stats) float64 { return secondsSince(s.UpdatedAt) })
	stale := single("group", name, read)
	stale.add("group_list_stale_seconds", gauge, "How long discovery has been failing, or 0.", func(s stats) float64 { return secondsSince(s.StaleSince) })
	return both{age, stale}
}

func secondsSince(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return time.Since(t).Seconds()
}

func limitOf(s upstream.Stats) float64 {
	if s.LimitReason == "" {
		return math.Inf(1)
	}
	return float64(s.Limit)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func groupTotals[T any](name string, group *upstream.Group[T]) prometheus.Collector {
	type totals = upstream.Totals
	c := single("group", name, group.Totals)
	c.add("group_members", gauge, "Members in its list.", func(totals) float64 { return float64(len(group.Members())) })
	c.add("group_retries_total", counter, "Attempts made after a failed one.", func(t totals) float64 { return float64(t.Retries) })
	c.add("group_rescues_total", counter, "Attempts made beside one on a hung member.", func(t totals) float64 { return float64(t.Rescues) })
	c.add("group_hedges_total", counter, "Attempts made beside a slow one.", func(t totals) float64 { return float64(t.Hedges) })
	c.add("group_budget_refusals_total", counter, "Extra attempts that a budget did not allow.", func(t totals) float64 { return float64(t.BudgetRefusals) })
	c.add("group_queue_length", gauge, "Callers that wait for a member with room.", func(t totals) float64 { return float64(t.Queued) })
	c.add("group_shed_total", counter, "Requests that were refused because of overload.", func(t totals) float64 { return float64(t.Shed) })
	c.add("group_shedding", gauge, "1 while it sheds requests, and otherwise 0.", func(t totals) float64 { return oneIf(t.Shedding) })
	return c
}

// Snowflake collects a generator's figures, with the label generator.
func Snowflake(name string, generator *snowflake.Generator) prometheus.Collector {
	type stats = snowflake.Stats
	c := single("generator", name, generator.Stats)
	c.add("snowflake_ids_total", counter, "IDs handed out.", func(s stats) float64 { return float64(s.Issued) })
	c.add("snowflake_waits_total", counter, "Sleeps for a spent tick or a rollback.", func(s stats) float64 { return float64(s.Waits) })
	c.add("snowflake_rollbacks_total", counter, "Times that the clock went back.", func(s stats) float64 { return float64(s.Rollbacks) })
	c.add("snowflake_store_errors_total", counter, "Failures to renew the grant.", func(s stats) float64 { return float64(s.StoreErrors) })
	c.add("snowflake_time_left_seconds", gauge, "Until the layout's time field runs out.", func(s stats) float64 { return s.TimeLeft.Seconds() })
	c.add("snowflake_grant_left_seconds", gauge, "Until the grant runs out.", func(s stats) float64 { return s.GrantLeft.Seconds() })
	c.add("snowflake_worker", gauge, "The worker number in use.", func(s stats) float64 { return float64(s.Worker) })
	return c
}

// Segment collects a generator's figures, with the label generator.
func Segment(name string, generator *segment.Generator) prometheus.Collector {
	type stats = segment.Stats
	c := single("generator", name, generator.Stats)
	c.add("segment_ids_total", counter, "IDs handed out.", func(s stats) float64 { return float64(s.Issued) })
	c.add("segment_waits_total", counter, "Waits for a range.", func(s stats) float64 { return float64(s.Waits) })
	c.add("segment_store_errors_total", counter, "Fetches that failed.", func(s stats) float64 { return float64(s.StoreErrors) })
	c.add("segment_ids_left", gauge, "IDs in hand.", func(s stats) float64 { return float64(s.Left) })
	c.add("segment_stopped", gauge, "1 if its counter has gone back, so that it fetches no more.", func(s stats) float64 { return oneIf(s.Stopped) })
	return c
}
