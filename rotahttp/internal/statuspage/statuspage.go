// Package statuspage shows a group's members to operators, as HTML or JSON.
package statuspage

import (
	_ "embed"
	"encoding/json"
	"html/template"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/rotahttp/internal/requeststats"
	"github.com/rota/rota/upstream"
)

//go:embed status.html
var statusHTML string

// A Group is what a page needs of an [upstream.Group].
type Group interface {
	Stats() []upstream.Stats
	Totals() upstream.Totals
	ListStats() upstream.ListStats
}

// A Page is the handler for one group.
type Page struct {
	group    Group
	requests func() requeststats.Snapshot // may be nil
	shares   *shares
	html     *template.Template
}

// New returns the page of a group. requests may be nil.
func New(group Group, requests func() requeststats.Snapshot) *Page {
	return &Page{group, requests, newShares(group.Stats()), parseHTML().Lookup("one")}
}

func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	serve(w, r, p.html, func() any { return p.report() })
}

func (p *Page) report() statusReport {
	report := p.shares.report(p.group.Stats)
	report.totalsStatus = totalsStatus(p.group.Totals())
	report.List = listStatus(p.group.ListStats())
	if p.requests != nil {
		report.addRequests(p.requests())
	}
	return report
}

// Combine returns one handler for many pages, which it shows in the order of their names.
func Combine(pages map[string]*Page) http.Handler {
	html, names := parseHTML().Lookup("many"), slices.Sorted(maps.Keys(pages))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serve(w, r, html, func() any {
			all := combinedReport{Groups: make([]statusReport, len(names))}
			for i, name := range names {
				all.Groups[i] = pages[name].report()
				all.Groups[i].Name = name
			}
			return all
		})
	})
}

func parseHTML() *template.Template {
	return template.Must(template.New("status").Funcs(template.FuncMap{"since": since}).Parse(statusHTML))
}

func serve(w http.ResponseWriter, r *http.Request, html *template.Template, report func() any) {
	header := w.Header()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the status is read-only", http.StatusMethodNotAllowed)
		return
	}
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	if strings.HasSuffix(r.URL.Path, ".json") || strings.Contains(r.Header.Get("Accept"), "application/json") {
		header.Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(report())
		return
	}
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:")
	_ = html.Execute(w, report())
}

type combinedReport struct {
	Groups []statusReport `json:"groups"`
}

type statusReport struct {
	Name          string          `json:"name,omitempty"` // only among others
	Healthy       int             `json:"healthy"`
	WindowSeconds float64         `json:"window_seconds"` // over which the shares were counted
	Backends      []backendStatus `json:"backends"`
	List          listStatus      `json:"list"`
	totalsStatus
	Responses map[string]uint64 `json:"responses,omitempty"`
	Latency   []bucketStatus    `json:"latency,omitempty"`
}

type listStatus struct {
	UpdatedAt  time.Time `json:"updated_at,omitzero"`
	StaleSince time.Time `json:"stale_since,omitzero"`
	Error      string    `json:"error"`
}

// since says how long ago something was, for the page.
func since(t time.Time) string { return time.Since(t).Round(time.Second).String() }

type totalsStatus struct {
	Retries        uint64 `json:"retries"`
	Rescues        uint64 `json:"rescues"`
	Hedges         uint64 `json:"hedges"`
	BudgetRefusals uint64 `json:"budget_refusals"`
	Queued         int    `json:"queued"`
	Shed           uint64 `json:"shed"`
	Shedding       bool   `json:"shedding"`
}

type bucketStatus struct {
	AtMostMS int64   `json:"at_most_ms"`
	Percent  float64 `json:"percent"`
}

func (r *statusReport) addRequests(s requeststats.Snapshot) {
	r.Responses = s.Responses
	for _, bucket := range s.Latency {
		r.Latency = append(r.Latency, bucketStatus{bucket.AtMost.Milliseconds(), 100 * float64(bucket.Requests) / float64(max(s.Requests, 1))})
		if bucket.Requests == s.Requests {
			break // the rest say the same
		}
	}
}

type backendStatus struct {
	ID           string         `json:"id"`
	State        upstream.State `json:"state"`
	Reason       string         `json:"reason"`
	Weight       int            `json:"weight"`
	Priority     int            `json:"priority"`
	SharePercent float64        `json:"share_percent"`
	InFlight     int            `json:"in_flight"`
	Limit        *int           `json:"limit"` // nil for none, since 0 is a limit too
	LimitReason  string         `json:"limit_reason"`
	LatencyMS    float64        `json:"latency_ms"`
	Picks        uint64         `json:"picks"`
	Failures     uint64         `json:"failures"`
	Busy         uint64         `json:"busy"`
	Abandoned    uint64         `json:"abandoned"`
	Ejections    uint64         `json:"ejections"`
	Name         string         `json:"name"`
	Zone         string         `json:"zone"`
	Idle         string         `json:"idle"`
	Role         string         `json:"role,omitempty"`
	LagSeconds   *float64       `json:"lag_seconds,omitempty"` // nil if it is unknown
	LastCheck    string         `json:"last_check"`
	LastError    string         `json:"last_error"`
	LastErrorAt  time.Time      `json:"last_error_at,omitzero"`
}

// shares works out who got the recent picks, since totals would go on showing a
// dead backend with its old share. Samples are taken only when somebody looks.
type shares struct {
	mu           sync.Mutex
	older, newer sample
}

type sample struct {
	at    time.Time
	picks map[string]uint64
}

const sampleEvery = 5 * time.Second

func newSample(stats []upstream.Stats) sample {
	s := sample{time.Now(), make(map[string]uint64, len(stats))}
	for _, member := range stats {
		s.picks[member.ID] = member.Picks
	}
	return s
}

func newShares(stats []upstream.Stats) *shares {
	s := newSample(stats)
	return &shares{older: s, newer: s}
}

func (s *shares) report(read func() []upstream.Stats) statusReport {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := read()
	if time.Since(s.newer.at) >= sampleEvery {
		s.older, s.newer = s.newer, newSample(stats)
	}
	recent := func(member upstream.Stats) float64 {
		if before := s.older.picks[member.ID]; before <= member.Picks {
			return float64(member.Picks - before)
		}
		return float64(member.Picks) // it was removed and added again
	}
	var total float64
	for _, member := range stats {
		total += recent(member)
	}
	report := statusReport{WindowSeconds: time.Since(s.older.at).Seconds(), Backends: make([]backendStatus, len(stats))}
	ids := redact.IDs{}
	for i, m := range stats {
		if m.State == upstream.Healthy {
			report.Healthy++
		}
		report.Backends[i] = backendStatus{
			ID: ids.Show(m.ID), State: m.State, Reason: m.Reason, Weight: m.Weight, Priority: m.Priority,
			SharePercent: 100 * recent(m) / max(total, 1), InFlight: m.InFlight, LatencyMS: m.Latency.Seconds() * 1000,
			Picks: m.Picks, Failures: m.Failures, Busy: m.Busy, Abandoned: m.Abandoned, Ejections: m.Ejections, LimitReason: m.LimitReason,
			Name: m.Name, Zone: m.Zone, Idle: m.Idle, Role: m.Role, LastCheck: m.LastCheck, LastError: m.LastError, LastErrorAt: m.LastErrorAt,
		}
		if m.Role != "" && m.Lag >= 0 {
			report.Backends[i].LagSeconds = new(m.Lag.Round(time.Millisecond).Seconds())
		}
		if m.LimitReason != "" {
			report.Backends[i].Limit = new(m.Limit)
		}
	}
	return report
}
