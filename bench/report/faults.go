package main

import (
	"slices"
	"time"
)

// A faultColumn is one figure of one fault.
type faultColumn struct {
	title, fault, unit string
	format             func(float64) string
}

func faultColumns(unit string, format func(float64) string) []faultColumn {
	return []faultColumn{
		{"One dies", "dies", unit, format}, {"One answers 503", "errors", unit, format}, {"One hangs", "hangs", unit, format},
		{"One is slow", "slow", unit, format}, {"Traffic spike", "spike", unit, format},
	}
}

// faultSections has a short table for the README, with each proxy's tuned row, and the full ones.
func (r *results) faultSections() map[string]string {
	lost := append(faultColumns("lost", count),
		faultColumn{"Overload: capacity wasted", "overload", "wasted-%", func(x float64) string { return count(x) + "%" }})
	all := r.impls["Faults/dies"]
	return map[string]string{
		"Faults-all": r.faultTable(all, lost),
		"Faults-p99": r.faultTable(all, faultColumns("p99-ns", duration)),
	}
}

func (r *results) faultTable(impls []string, columns []faultColumn) string {
	rows := [][]string{{""}}
	for _, c := range columns {
		rows[0] = append(rows[0], c.title)
	}
	for _, impl := range impls {
		row := []string{rowTitle(impl)}
		for _, c := range columns {
			cell := "–"
			if value, ok := median(r.calm(usual("Faults/"+c.fault), impl, c.unit)); ok {
				cell = c.format(value)
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	return markdown(rows)
}

// tooLate is a pause as long as a backend's usual answer.
const tooLate = 40 * time.Millisecond

// calm returns a figure's values from the rounds in which the clients kept to their
// schedule. The other rounds measure the machine, and not the proxy.
func (r *results) calm(s setting, impl, unit string) (values []float64) {
	late := r.values[series{s, impl, "late-ns"}]
	for round, value := range r.values[series{s, impl, unit}] {
		if round >= len(late) || time.Duration(late[round]) <= tooLate {
			values = append(values, value)
		}
	}
	return values
}

// disturbed names the figures that are left out, because no round was calm.
func (r *results) disturbed() (names []string) {
	for s := range r.values {
		if s.unit == "late-ns" && r.calm(s.setting, s.impl, s.unit) == nil {
			names = append(names, s.topic+" for "+label(s.impl))
		}
	}
	slices.Sort(names)
	return names
}
