package bench

import (
	"testing"
	"time"

	"github.com/rota/rota/internal/app/faults"
)

// BenchmarkFaults counts the requests that each proxy loses in 3 s of each fault.
func BenchmarkFaults(b *testing.B) {
	for _, fault := range faults.All() {
		run := func(impl string, gateway faults.Gateway) {
			b.Run("fault="+fault.Name+"/impl="+impl, func(b *testing.B) {
				for b.Loop() {
					result, err := fault.Measure(b.Context(), gateway, 3*time.Second)
					must(b, err)
					b.ReportMetric(float64(result.Lost), "lost")
					b.ReportMetric(float64(result.P99), "p99-ns")
				}
			})
		}
		run("peer:plain-ReverseProxy", faults.RoundRobin)
		for _, p := range installedPrograms() {
			run(p.name, func(backends []string) (string, func(), error) {
				address, _, stop := p.start(b, backends)
				return address, stop, nil
			})
		}
		run("rota", faults.Rota)
		run("rota,-tuned", faults.TunedRota)
	}
}
