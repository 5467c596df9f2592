// Package metrics is the list of a group's and a transport's Prometheus metrics. The command
// writes them as text, and fleet/rotaprom gives them to Prometheus's client library.
package metrics

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/upstream"
)

// A Kind is a metric's type, as Prometheus spells it.
type Kind string

// The kinds of a [Family].
const (
	Counter Kind = "counter"
	Gauge   Kind = "gauge"
)

// A Family is one metric, which is read from statistics of type S.
type Family[S any] struct {
	Name, Help string
	Kind       Kind
	Labels     []string // without the one that names the group or the generator

	// Samples calls add for each series, with a value for each of Labels.
	Samples func(stats S, add Add)
}

// Add takes one sample.
type Add func(value float64, labels ...string)

func family[S any](name string, kind Kind, help string, labels []string, samples func(S, Add)) Family[S] {
	return Family[S]{Name: "rota_" + name, Help: help, Kind: kind, Labels: labels, Samples: samples}
}

// One returns a family with one series. Its name gets the prefix "rota_".
func One[S any](name string, kind Kind, help string, of func(S) float64) Family[S] {
	return family(name, kind, help, nil, func(stats S, add Add) { add(of(stats)) })
}

// OneIf returns a condition as a gauge's value.
func OneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// A Group is one reading of a group's statistics.
type Group struct {
	members []upstream.Stats
	listed  int
	totals  upstream.Totals
	list    upstream.ListStats
}

// Read reads a group. Its members' IDs lose a URL's password and query.
func Read[T any](group *upstream.Group[T]) Group {
	g, ids := Group{group.Stats(), len(group.Members()), group.Totals(), group.ListStats()}, redact.IDs{}
	for i := range g.members {
		g.members[i].ID = ids.Show(g.members[i].ID)
	}
	return g
}

// OfGroup returns the metrics of a group and its members.
func OfGroup() []Family[Group] {
	return []Family[Group]{
		perMember("member_picks_total", Counter, "Attempts sent to the member.", func(s upstream.Stats) float64 { return float64(s.Picks) }),
		perMember("member_failures_total", Counter, "Attempts that failed or could not reach it.", func(s upstream.Stats) float64 { return float64(s.Failures) }),
		perMember("member_busy_total", Counter, "Attempts that it declined for lack of room.", func(s upstream.Stats) float64 { return float64(s.Busy) }),
		perMember("member_abandoned_total", Counter, "Attempts whose callers gave up before its answer.", func(s upstream.Stats) float64 { return float64(s.Abandoned) }),
		perMember("member_ejections_total", Counter, "Times that it was ejected.", func(s upstream.Stats) float64 { return float64(s.Ejections) }),
		perMember("member_in_flight", Gauge, "Its open leases.", func(s upstream.Stats) float64 { return float64(s.InFlight) }),
		perMember("member_limit", Gauge, "The most leases that it may have now, or +Inf.", limitOf),
		perMember("member_latency_seconds", Gauge, "A moving average of its time to answer.", func(s upstream.Stats) float64 { return s.Latency.Seconds() }),
		perMember("member_healthy", Gauge, "1 if its state is healthy, and otherwise 0.", func(s upstream.Stats) float64 { return OneIf(s.State == upstream.Healthy) }),
		perMember("member_not_ready", Gauge, "1 if it is listed as not ready, and otherwise 0.", func(s upstream.Stats) float64 { return OneIf(s.NotReady) }),

		// These have labels of their own, so that a change does not break the series above.
		memberInfo("member_info", "1, with its name and zone.", []string{"name", "zone"}, func(s upstream.Stats) []string {
			return []string{strings.ToValidUTF8(s.Name, "?"), strings.ToValidUTF8(s.Zone, "?")}
		}),
		memberInfo("member_state", "1, with its state.", []string{"state"}, func(s upstream.Stats) []string { return []string{s.State.String()} }),
		memberInfo("member_idle", "1, with the reason, while it is healthy but passed over.", []string{"reason"}, func(s upstream.Stats) []string {
			if s.Idle == "" {
				return nil
			}
			return []string{s.Idle}
		}),
		memberInfo("member_role", "1, with its role in a SQL cluster.", []string{"role"}, func(s upstream.Stats) []string {
			if s.Role == "" {
				return nil
			}
			return []string{s.Role}
		}),
		family("member_lag_seconds", Gauge, "How far it is behind its SQL cluster's primary, or +Inf if that is unknown.", []string{"member"}, lags),

		One("group_members", Gauge, "Members in its list.", func(g Group) float64 { return float64(g.listed) }),
		One("group_retries_total", Counter, "Attempts made after a failed one.", func(g Group) float64 { return float64(g.totals.Retries) }),
		One("group_rescues_total", Counter, "Attempts made beside one on a hung member.", func(g Group) float64 { return float64(g.totals.Rescues) }),
		One("group_hedges_total", Counter, "Attempts made beside a slow one.", func(g Group) float64 { return float64(g.totals.Hedges) }),
		One("group_budget_refusals_total", Counter, "Extra attempts that a budget did not allow.", func(g Group) float64 { return float64(g.totals.BudgetRefusals) }),
		One("group_queue_length", Gauge, "Callers that wait for a member with room.", func(g Group) float64 { return float64(g.totals.Queued) }),
		One("group_shed_total", Counter, "Requests that were refused because of overload.", func(g Group) float64 { return float64(g.totals.Shed) }),
		One("group_shedding", Gauge, "1 while it sheds requests, and otherwise 0.", func(g Group) float64 { return OneIf(g.totals.Shedding) }),
		family("group_list_age_seconds", Gauge, "The time since it last accepted a list of members.", nil, func(g Group, add Add) {
			if !g.list.UpdatedAt.IsZero() { // an alert relies on there being no age before the first list
				add(secondsSince(g.list.UpdatedAt))
			}
		}),
		One("group_list_stale_seconds", Gauge, "How long discovery has been failing, or 0.", func(g Group) float64 { return secondsSince(g.list.StaleSince) }),
	}
}

// OfTransport returns the metrics that a transport has besides its group's and its histogram.
func OfTransport() []Family[rotahttp.Stats] {
	return []Family[rotahttp.Stats]{
		family("http_responses_total", Counter, "Requests by the class of their response.", []string{"class"}, func(s rotahttp.Stats, add Add) {
			for _, class := range slices.Sorted(maps.Keys(s.Responses)) {
				add(float64(s.Responses[class]), class)
			}
		}),
	}
}

// A transport's histogram, of [rotahttp.Stats.Latency].
const (
	LatencyName = "rota_http_request_duration_seconds"
	LatencyHelp = "The time until a response began, over all attempts."
)

func perMember(name string, kind Kind, help string, of func(upstream.Stats) float64) Family[Group] {
	return family(name, kind, help, []string{"member"}, func(g Group, add Add) {
		for _, m := range g.members {
			add(of(m), m.ID)
		}
	})
}

// memberInfo returns a family that is always 1, and has its facts in its labels. A member
// whose values are nil has no series.
func memberInfo(name, help string, labels []string, values func(upstream.Stats) []string) Family[Group] {
	return family(name, Gauge, help, append([]string{"member"}, labels...), func(g Group, add Add) {
		for _, m := range g.members {
			if own := values(m); own != nil {
				add(1, append([]string{m.ID}, own...)...)
			}
		}
	})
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

func lags(g Group, add Add) {
	for _, m := range g.members {
		switch {
		case m.Role == "":
		case m.Lag < 0:
			add(math.Inf(1), m.ID)
		default:
			add(m.Lag.Seconds(), m.ID)
		}
	}
}
