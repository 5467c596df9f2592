package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A match is one of ours against the peer that does the same job.
type match struct{ title, topic, ours, peer string }

var headlines = []match{
	{"Round robin, exact", "RoundRobin", "Atomic", "peer:go-kit"},
	{"Round robin, per core", "RoundRobin", "Sharded", "peer:go-kit"},
	{"Weighted", "Weighted", "Weighted", "peer:oxy"},
	{"Consistent hashing", "Keyed", "Consistent", "peer:buraksezer"},
	{"Rendezvous hashing", "Keyed", "Rendezvous", "peer:go-rendezvous"},
	{"Weighted, with health", "Lease", "weighted", "peer:kratos-p2c"},
	{"Least loaded, with health", "Lease", "least-loaded", "peer:kratos-p2c"},
	{"Peak EWMA, with health", "Lease", "peak-ewma", "peer:kratos-p2c"},
	{"Shortest queue, with health", "Lease", "shortest-queue", "peer:kratos-p2c"},
	{"Snowflake ID", "ID", "Next", "peer:bwmarrin"},
	{"Proxy CPU per request", "Proxy", "NewProxy", "peer:tuned-ReverseProxy"},
	{"Lock and unlock", "Lock", "Lock", "peer:redsync"},
	{"Lock handoff", "Handoff", "Lock", "peer:redsync"},
}

// sections returns the text for each marker of the pages, but for those of the other parts.
func (r *results) sections() map[string]string {
	sections := map[string]string{
		"machine":   r.machine(len(r.speedups(usual("ID"), "Next", "Next"))),
		"headlines": r.headlines(),
		"losses":    r.losses(),
		"Update":    r.table("Update", sizeColumns("ns/op", duration)),
		"Replace":   r.replaceTable(),
		"Burst":     r.table("Burst", []column{{"Million IDs a second", twoCores, usualNodes, "M/s", figure}}),
		"Transport": r.table("Transport", []column{{"Time", twoCores, usualNodes, "ns/op", duration},
			{"Allocations", twoCores, usualNodes, "allocs/op", figure}, {"Memory", twoCores, usualNodes, "B/op", byteCount}}),
	}
	var byLoad []column
	for _, load := range loads {
		byLoad = append(byLoad, column{load, load, usualNodes, "ns/op", duration})
	}
	otherSizes := slices.DeleteFunc(sizeColumns("ns/op", duration), func(c column) bool { return c.nodes == usualNodes || c.nodes == 1000 })
	for _, topic := range []string{"RoundRobin", "Weighted", "Keyed"} {
		sections[topic] = r.table(topic, slices.Concat(byLoad, otherSizes))
	}
	sections["Lease"] = r.table("Lease", slices.DeleteFunc(slices.Concat(byLoad, otherSizes), func(c column) bool { return c.load == crowd }))
	for _, topic := range []string{"ID", "Segment"} {
		sections[topic] = r.table(topic, byLoad)
	}
	for _, topic := range []string{"Lock", "Handoff"} {
		sections[topic] = r.table(topic, []column{{"Time", twoCores, usualNodes, "ns/op", duration}})
	}
	sections["Proxy"] = r.table("Proxy", []column{{"CPU time for a small GET", twoCores, usualNodes, "ns/op", duration}})
	sections["Proxy-workloads"] = r.proxyTable()
	return sections
}

func (r *results) machine(rounds int) string {
	return fmt.Sprintf("%s with %s, 2 cores, %s. Medians of %d rounds of at least %s.\n", r.cpu, r.vectors, r.goVersion, rounds, r.benchtime)
}

// rendezvousSections compares Rendezvous with the peer's result from the same process. In these
// results, a load is the name of a vectorSet.
func (r *results) rendezvousSections() map[string]string {
	const peer = "peer:go-rendezvous"
	rows, rounds := [][]string{{""}}, 0
	for _, c := range sizeColumns("", nil) {
		rows[0] = append(rows[0], c.title)
	}
	for _, ours := range []struct{ impl, weights string }{{"Rendezvous", "Equal weights"}, {"Rendezvous,-with-weights", "Weights 1 to 4"}} {
		for _, set := range vectorSets() {
			row := []string{ours.weights + ", " + set.name}
			for _, nodes := range sizes {
				ratios := r.speedups(setting{"Keyed", set.name, nodes}, ours.impl, peer)
				row, rounds = append(row, medianCell(ratios, figure)), max(rounds, len(ratios))
			}
			rows = append(rows, row)
		}
	}
	return map[string]string{"Rendezvous": markdown(rows) + "\n" + r.machine(rounds)}
}

func (r *results) replaceTable() string {
	rows, s := [][]string{{"", "Time", "Memory allocated", "Consistent is this many times as fast"}}, usual("Replace")
	for _, impl := range r.impls[s.topic] {
		rows = append(rows, []string{
			rowTitle(impl), medianCell(r.values[series{s, impl, "ns/op"}], duration),
			medianCell(r.values[series{s, impl, "B/op"}], byteCount), medianCell(r.speedups(s, "Consistent", impl), figure),
		})
	}
	return markdown(rows)
}

func medianCell(values []float64, format func(float64) string) string {
	if value, ok := median(values); ok {
		return format(value)
	}
	return "–"
}

type column struct {
	title, load string
	nodes       int
	unit        string
	format      func(float64) string
}

func sizeColumns(unit string, format func(float64) string) (columns []column) {
	for _, nodes := range sizes {
		columns = append(columns, column{fmt.Sprint(nodes, " nodes"), twoCores, nodes, unit, format})
	}
	return columns
}

func (r *results) table(topic string, columns []column) string {
	rows := [][]string{{""}}
	for _, c := range columns {
		rows[0] = append(rows[0], c.title)
	}
	for _, impl := range r.impls[topic] {
		row := []string{rowTitle(impl)}
		for _, c := range columns {
			row = append(row, medianCell(r.values[series{setting{topic, c.load, c.nodes}, impl, c.unit}], c.format))
		}
		rows = append(rows, row)
	}
	return markdown(rows)
}

// rowTitle puts ours in bold.
func rowTitle(impl string) string {
	if strings.Contains(impl, ":") {
		return label(impl)
	}
	return "**" + label(impl) + "**"
}

// proxyTable has a row for each workload, since each is a benchmark of its own.
func (r *results) proxyTable() string {
	const ours, peer = "NewProxy", "peer:tuned-ReverseProxy"
	rows := [][]string{{"", label(peer), "**" + ours + "**", "Times as fast"}}
	for _, w := range []struct{ title, topic string }{
		{"POST of 1 KiB", "ProxyPOST"}, {"Response of 1 MiB", "ProxyLarge"},
		{"TLS backends, HTTP/1", "ProxyTLS"}, {"TLS backends, HTTP/2", "ProxyHTTP2"}, {"1,000 clients", "ProxyCrowd"},
	} {
		our, _ := r.median(usual(w.topic), ours, "ns/op")
		their, _ := r.median(usual(w.topic), peer, "ns/op")
		if ratio, ok := median(r.speedups(usual(w.topic), ours, peer)); ok {
			rows = append(rows, []string{w.title, duration(their), duration(our), figure(ratio)})
		}
	}
	return markdown(rows)
}

func (r *results) headlines() string {
	rows := [][]string{{"", "Peer", "Times as fast", "Worst and best round", "Against a faster peer"}}
	for _, m := range headlines {
		ratios := r.speedups(usual(m.topic), m.ours, m.peer)
		if middle, ok := median(ratios); ok {
			rows = append(rows, []string{m.title, label(m.peer), "**" + figure(middle) + "**", figure(slices.Min(ratios)) + " to " + figure(slices.Max(ratios)), r.fasterPeer(m)})
		}
	}
	return markdown(rows)
}

// fasterPeer gives the ratio against the fastest peer, if that is not the match's own.
func (r *results) fasterPeer(m match) (text string) {
	least, _ := median(r.speedups(usual(m.topic), m.ours, m.peer))
	for _, peer := range r.impls[m.topic] {
		if ratio, ok := median(r.speedups(usual(m.topic), m.ours, peer)); ok && ratio < least && strings.HasPrefix(peer, "peer:") {
			least, text = ratio, figure(ratio)+"× "+label(peer)
		}
	}
	return text
}

// losses lists the settings in which any peer beats one of the headline cases by over 3%.
func (r *results) losses() string {
	rows := [][]string{{"Ours", "Peer", "Where, and our speed as a fraction of theirs"}}
	for _, m := range headlines {
		for _, peer := range r.impls[m.topic] {
			var lost []string
			for _, load := range loads {
				for _, nodes := range sizes {
					ratio, ok := median(r.speedups(setting{m.topic, load, nodes}, m.ours, peer))
					if !ok || ratio >= 0.97 || !strings.HasPrefix(peer, "peer:") {
						continue
					}
					where := load
					if nodes != usualNodes {
						where = fmt.Sprint(nodes, " nodes")
					}
					lost = append(lost, fmt.Sprintf("%s %.2f", where, ratio))
				}
			}
			if lost != nil {
				rows = append(rows, []string{label(m.ours), label(peer), strings.Join(lost, ", ")})
			}
		}
	}
	return markdown(rows)
}

func markdown(rows [][]string) string {
	var text strings.Builder
	for _, row := range slices.Insert(rows, 1, slices.Repeat([]string{"---"}, len(rows[0]))) {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
	}
	return text.String()
}

// label undoes the hyphens that stand for spaces in a benchmark's name.
func label(impl string) string {
	return strings.NewReplacer("peer:", "", "floor:", "Floor: ", "go-", "go-", "least-", "least-", "peak-", "peak-", "-", " ").Replace(impl)
}

// figure has no more digits than the measurements deserve.
func figure(x float64) string {
	if x < 2 && x != float64(int(x)) {
		return strconv.FormatFloat(x, 'f', 2, 64)
	}
	if x < 10 && x != float64(int(x)) {
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', 0, 64)
}

func scaled(x, step float64, units ...string) string {
	for ; x >= step && len(units) > 1; units = units[1:] {
		x /= step
	}
	return figure(x) + " " + units[0]
}

func count(n float64) string         { return strconv.FormatFloat(n, 'f', 0, 64) }
func duration(ns float64) string     { return scaled(ns, 1000, "ns", "µs", "ms", "s") }
func byteCount(bytes float64) string { return scaled(bytes, 1024, "B", "KiB", "MiB") }

var marked = regexp.MustCompile(`(?s)<!-- ([\w-]+) -->\n.*?<!-- end -->`)

// fill replaces what stands between each marker and its end. A marker that is another
// part's stays as it is.
func fill(page string, sections map[string]string) (filled string, err error) {
	var none results
	filled = marked.ReplaceAllStringFunc(page, func(old string) string {
		name := marked.FindStringSubmatch(old)[1]
		if sections[name] == "" {
			if none.sections()[name] == "" && none.faultSections()[name] == "" && none.rendezvousSections()[name] == "" {
				err = fmt.Errorf("the page asks for an unknown section, %q", name)
			}
			return old
		}
		return fmt.Sprintf("<!-- %s -->\n%s\n<!-- end -->", name, sections[name])
	})
	return filled, err
}
