// Package orca reads and writes one metric of an ORCA load report, which is how
// Envoy and gRPC (gRFC A51) let a server tell its clients how busy it is.
package orca

import (
	"fmt"
	"strconv"
	"strings"
)

// InFlight is the name of rota's own named metric, since no standard field has this count. It
// includes the request whose answer carries it.
const InFlight = "requests_in_flight"

const (
	// A report with every standard field and a hundred named metrics is about half as long.
	maxReportBytes = 8 << 10
	// No one server has more requests than this, so a larger figure is a mistake.
	maxCount = 10_000_000
)

// A field is a part of xds.data.orca.v3.OrcaLoadReport.
type field struct {
	name, camelName string // protobuf's JSON allows both
	number          uint64
}

// These fields hold one number.
func cpuField() field { return field{"cpu_utilization", "cpuUtilization", 1} }
func memField() field { return field{"mem_utilization", "memUtilization", 2} }
func appField() field { return field{"application_utilization", "applicationUtilization", 9} }

// These map names to numbers.
func utilizationField() field { return field{"utilization", "utilization", 5} }
func namedField() field       { return field{namedMetrics, "namedMetrics", namedMetricsNumber} }

const namedMetrics, namedMetricsNumber = "named_metrics", 8

// A metric is one number in a report.
type metric struct {
	field
	key string // "" unless the field is a map
}

// String returns the metric's name in the TEXT form.
func (m metric) String() string { return strings.TrimSuffix(m.name+"."+m.key, ".") }

// parseMetric takes a name as in the TEXT form. One that is not ORCA's own is a named metric.
func parseMetric(name string) (metric, error) {
	refuse := func(reason string) (metric, error) {
		return metric{}, fmt.Errorf("the load metric is %.80q, %s", name, reason)
	}
	const oneName = "must be one name such as cpu_utilization or num_requests_waiting"
	if strings.ContainsFunc(name, func(c rune) bool { return c <= ' ' || c > '~' || c == ',' || c == '=' }) {
		return refuse(oneName)
	}
	orNamed := fmt.Sprintf(" For a named metric of your own, write %s.%.80s", namedMetrics, name)
	// Google Cloud writes "orca." before a field. Other spellings are recognized only to be refused.
	head, key, hasKey := strings.Cut(strings.TrimPrefix(name, "orca."), ".")
	for _, f := range []field{cpuField(), memField(), appField(), utilizationField(), namedField()} {
		switch isMap := f == utilizationField() || f == namedField(); {
		case loosely(head) != loosely(f.name), hasKey && !isMap:
		case isMap && key == "":
			return refuse(oneName + ". " + f.name + " holds many metrics, so write " + f.name + ".NAME")
		case head != f.name:
			return refuse(fmt.Sprintf("which ORCA spells %.80s.%s", metric{f, key}, orNamed))
		default:
			return metric{f, key}, nil
		}
	}
	switch loosely(head) {
	case "rps", "rpsfractional", "eps":
		return refuse("a rate, which does not say how much room a backend has." + orNamed)
	case "requestcost":
		return refuse("the cost of one request, which does not say how much room a backend has." + orNamed)
	}
	return metric{namedField(), name}, nil
}

// loosely returns a form that is the same for the usual ways to spell a name.
func loosely(name string) string {
	return strings.NewReplacer("_", "", "-", "", "utilisation", "utilization", "memory", "mem").Replace(strings.ToLower(name))
}

// values are what one report has for a metric. vLLM can give one for each of its engines.
type values struct {
	count    int // 0 if the metric is missing or damaged
	sum      float64
	fraction bool // one of them is between 0 and 1
}

// with returns no values at all if the new one is out of range.
func (v values) with(value float64) values {
	if value >= 0 && v.sum+value <= maxCount { // false for NaN
		return values{v.count + 1, v.sum + value, v.fraction || value > 0 && value < 1}
	}
	return values{}
}

func (v values) withText(text string) values {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return values{}
	}
	return v.with(value)
}
