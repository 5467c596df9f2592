package gateway

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/protocol/metrics"
	"github.com/rota/rota/rotahttp"
)

// Metrics serves a transport's figures in Prometheus's text format, as the group "proxy".
func Metrics(t *rotahttp.Transport) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var page metricsPage
		requests := t.Stats()
		writeFamilies(&page, metrics.OfGroup(), metrics.Read(t.Group()))
		writeFamilies(&page, metrics.OfTransport(), requests)
		page.latency(requests)
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = page.text.WriteTo(w)
	})
}

type metricsPage struct{ text bytes.Buffer }

func (p *metricsPage) family(name, kind, help string) {
	fmt.Fprintf(&p.text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

// sample takes results of label.
func (p *metricsPage) sample(name string, value float64, labels ...string) {
	labels = append(labels, `group="proxy"`)
	slices.Sort(labels)
	fmt.Fprintf(&p.text, "%s{%s} %v\n", name, strings.Join(labels, ","), value)
}

func label(name, value string) string {
	return fmt.Sprintf(`%s="%s"`, name, labelEscapes.Replace(strings.ToValidUTF8(value, "?")))
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func writeFamilies[S any](p *metricsPage, families []metrics.Family[S], stats S) {
	for _, f := range families {
		p.family(f.Name, string(f.Kind), f.Help)
		f.Samples(stats, func(value float64, values ...string) {
			labels := make([]string, len(values))
			for i := range values {
				labels[i] = label(f.Labels[i], values[i])
			}
			p.sample(f.Name, value, labels...)
		})
	}
}

func (p *metricsPage) latency(s rotahttp.Stats) {
	const name = metrics.LatencyName
	p.family(name, "histogram", metrics.LatencyHelp)
	for _, bucket := range s.Latency {
		p.sample(name+"_bucket", float64(bucket.Requests), label("le", strconv.FormatFloat(bucket.AtMost.Seconds(), 'g', -1, 64)))
	}
	p.sample(name+"_bucket", float64(s.Requests), label("le", "+Inf"))
	p.sample(name+"_sum", s.LatencySeconds)
	p.sample(name+"_count", float64(s.Requests))
}
