package orca

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"sync/atomic"

	"github.com/rota/rota/upstream"
)

// A Reader finds one metric in the reports of a group's members. It is safe for concurrent use.
type Reader struct {
	metric metric
	log    *slog.Logger // nil for the default metric, which works well enough with no reports

	fractions atomic.Bool  // the named metric is a utilization; see load
	found     atomic.Bool  // some report has had the metric
	misses    atomic.Int64 // before that
}

// An HTTP response is searched in its header and its trailer, so this is at least 100 answers.
// If even one backend in 20 reports, so many miss it less than once in 100 starts.
const missesBeforeWarning = 200

// NewReader returns nil if the policy reads no reports. name is the user's LoadMetric setting.
// A nil log means slog.Default().
func NewReader(policy upstream.Policy, name string, log *slog.Logger) (*Reader, error) {
	switch {
	case policy != upstream.ShortestQueue && name == "":
		return nil, nil
	case policy != upstream.ShortestQueue:
		return nil, fmt.Errorf("the load metric %.80q needs the policy %q, since no other reads load reports", name, upstream.ShortestQueue)
	case name == "":
		return &Reader{metric: metric{namedField(), InFlight}}, nil
	}
	m, err := parseMetric(name)
	if err != nil {
		return nil, err
	}
	return &Reader{metric: m, log: cmp.Or(log, slog.Default())}, nil
}

// FromHeader reads a response's header or trailer.
func (r *Reader) FromHeader(fields http.Header) Load {
	return r.read(func(m metric) values { return m.fromHeader(fields) })
}

// FromMessages reads the values of a gRPC call's [MetadataKey]. The first with the metric counts.
func (r *Reader) FromMessages(messages []string) Load {
	return r.read(func(m metric) values {
		for _, message := range messages {
			if v := m.fromMessage([]byte(message)); v.count > 0 {
				return v
			}
		}
		return values{}
	})
}

func (r *Reader) read(find func(metric) values) Load {
	v := find(r.metric)
	if v.sum == 0 && r.metric.field == appField() { // as in Envoy
		if cpu := find(metric{field: cpuField()}); cpu.count > 0 {
			v = cpu
		}
	}
	if r.log != nil && !r.found.Load() {
		if v.count > 0 {
			r.found.Store(true)
		} else if r.misses.Add(1) == missesBeforeWarning {
			r.log.Warn("no backend has reported the load metric, so only this client's own requests are counted", "metric", r.metric.String())
		}
	}
	return r.load(v)
}

// load joins the values as newer releases of vLLM do: counts are added, and utilizations averaged.
//
// ORCA does not say what a named metric measures. A value between 0 and 1 shows a utilization,
// and a whole number above 1 shows a count. Any other is taken as the last one was.
func (r *Reader) load(v values) Load {
	switch {
	case v.count == 0:
		return Load{}
	case r.metric.key == InFlight && r.metric.number == namedMetricsNumber:
		return Load{inFlight, v.sum}
	}
	mean := v.sum / float64(v.count)
	if r.metric.number != namedMetricsNumber {
		return Load{utilization, mean}
	}
	fractions := r.fractions.Load()
	if whole := mean > 1 && v.sum == math.Trunc(v.sum); v.fraction != fractions && (v.fraction || whole) {
		fractions = v.fraction
		r.fractions.Store(fractions)
	}
	if fractions {
		return Load{utilization, mean}
	}
	// Such a count may have our own requests in it or not. To count them twice does little
	// harm, but to subtract them from a queue that does not have them would hide it.
	return Load{waiting, v.sum}
}

// A Load is what a report said. The zero Load is no report.
type Load struct {
	kind  kind
	value float64
}

type kind int

const (
	inFlight kind = iota + 1
	waiting
	utilization
)

func (l Load) count() int { return int(math.Round(l.value)) }

// Found reports whether the report had the metric.
func (l Load) Found() bool { return l.kind != 0 }

// ToLease passes on the load that came with a lease's answer. Call it before the lease ends,
// since the backend may have counted the request.
func ToLease[T any](l Load, lease upstream.Lease[T]) {
	switch l.kind {
	case inFlight:
		lease.Report(l.count())
	case waiting:
		lease.ReportWaiting(l.count())
	case utilization:
		lease.ReportUtilization(l.value)
	}
}

// ToGroup passes on the load that came with the answer to a member's health check.
func ToGroup[T any](l Load, group *upstream.Group[T], id string) {
	switch l.kind {
	case inFlight:
		group.Report(id, max(l.count()-1, 0)) // without the check itself
	case waiting:
		group.ReportWaiting(id, l.count())
	case utilization:
		group.ReportUtilization(id, l.value)
	}
}
