package main

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/rotasql"
)

func benchEachEngine(b *testing.B, replicas int, bench func(*testing.B, *rig)) {
	for _, e := range engines() {
		b.Run(string(e.dialect), func(b *testing.B) { bench(b, newRig(b, e, replicas)) })
	}
}

// steadily starts work 100 times a second, until stop is called. That returns how many there were,
// and how many failed.
func steadily(work func(context.Context) error) (stop func() (sent, failed float64)) {
	var running sync.WaitGroup
	var sent, failed atomic.Int64
	var stopped atomic.Bool
	running.Go(func() {
		for ticks := time.Tick(10 * time.Millisecond); !stopped.Load(); <-ticks {
			running.Go(func() {
				ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
				defer cancel()
				if sent.Add(1); work(ctx) != nil {
					failed.Add(1)
				}
			})
		}
	})
	return func() (float64, float64) {
		stopped.Store(true)
		running.Wait()
		return float64(sent.Load()), float64(failed.Load())
	}
}

func (r *rig) insert(ctx context.Context) error {
	_, err := r.DB().ExecContext(ctx, "INSERT INTO orders VALUES (1)")
	return err
}

// BenchmarkFailover kills the primary, and promotes a replica a second later. Run it with -benchtime 1x.
func BenchmarkFailover(b *testing.B) {
	benchEachEngine(b, 2, func(b *testing.B, r *rig) {
		writes, reads := steadily(r.insert), steadily(func(ctx context.Context) error {
			_, _, err := r.read(ctx, time.Now().Add(-time.Second))
			return err
		})
		time.Sleep(2 * time.Second)
		r.servers[0].Kill()
		time.Sleep(time.Second)
		r.servers[1].Promote()
		r.servers[2].Follow(r.servers[1])
		time.Sleep(2 * time.Second)
		for name, stop := range map[string]func() (float64, float64){"writes": writes, "reads": reads} {
			sent, failed := stop()
			b.ReportMetric(sent, name)
			b.ReportMetric(failed, name+"-failed")
		}
	})
}

// BenchmarkReplicaShare reads beside 100 writes a second, with marks of several ages. Run it with -benchtime 1x.
func BenchmarkReplicaShare(b *testing.B) {
	benchEachEngine(b, 2, func(b *testing.B, r *rig) {
		if r.dialect == rotasql.Postgres {
			r.servers[0].Exec("ALTER SYSTEM RESET synchronous_commit", "SELECT pg_reload_conf()")
		}
		defer steadily(r.insert)()
		time.Sleep(time.Second)
		const reads = 400
		for _, age := range []time.Duration{100 * time.Millisecond, 250 * time.Millisecond, time.Second} {
			var onReplicas float64
			for range reads {
				time.Sleep(7 * time.Millisecond)
				_, port, err := r.read(b.Context(), time.Now().Add(-age))
				require.NoError(b, err)
				if port != r.servers[0].Port {
					onReplicas++
				}
			}
			b.ReportMetric(100*onReplicas/reads, "%-at-"+age.String())
		}
	})
}

// BenchmarkMarkedRead takes turns between the cluster and the replica's own pool, so that both meet the same noise.
func BenchmarkMarkedRead(b *testing.B) {
	benchEachEngine(b, 1, func(b *testing.B, r *rig) {
		ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
		defer cancel()
		replica := r.Group().Members()[1].Value
		var direct, marked time.Duration
		for b.Loop() {
			began := time.Now()
			require.NoError(b, replica.QueryRowContext(ctx, "SELECT 1").Scan(new(int)))
			between := time.Now()
			require.NoError(b, r.DB().QueryRowContext(rotasql.FreshAsOf(ctx, between.Add(-time.Second)), "SELECT 1").Scan(new(int)))
			direct, marked = direct+between.Sub(began), marked+time.Since(between)
		}
		b.ReportMetric(float64(direct.Nanoseconds())/float64(b.N), "direct-ns")
		b.ReportMetric(marked.Seconds()/direct.Seconds(), "times-direct")
	})
}
