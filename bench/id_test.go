package bench

import (
	"context"
	"database/sql"
	"testing"
	"time"

	bwmarrin "github.com/bwmarrin/snowflake"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/sony/sonyflake"

	"github.com/rota/rota/fleet/sqlstore"
	"github.com/rota/rota/internal/testrig/testserver"
	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/snowflake/segment"
)

func newGenerator(b *testing.B, cfg snowflake.Config) *snowflake.Generator {
	g, err := snowflake.New(cfg)
	must(b, err)
	return g
}

func nexts(g *snowflake.Generator) func(*testing.B, *testing.PB) {
	return func(b *testing.B, pb *testing.PB) {
		for pb.Next() {
			if _, err := g.Next(); err != nil {
				b.Error(err)
			}
		}
	}
}

func bwmarrinWith(b *testing.B, impl string, sequenceBits uint8) {
	bwmarrin.NodeBits, bwmarrin.StepBits = 22-sequenceBits, sequenceBits
	node, err := bwmarrin.NewNode(1)
	must(b, err)
	parallel(b, impl, func(_ *testing.B, pb *testing.PB) {
		for pb.Next() {
			node.Generate()
		}
	})
}

// BenchmarkID has 20 sequence bits, so that it measures the code and not the format.
func BenchmarkID(b *testing.B) {
	cfg := snowflake.Config{Layout: snowflake.Default()}
	cfg.Layout.DatacenterBits, cfg.Layout.WorkerBits, cfg.Layout.SequenceBits = 0, 2, 20
	bwmarrinWith(b, "peer:bwmarrin", 20)
	parallel(b, "Next", nexts(newGenerator(b, cfg)))

	store, err := snowflake.NewFileStore(b.TempDir())
	must(b, err)
	opened, err := snowflake.Open(b.Context(), store, cfg)
	must(b, err)
	defer opened.Close()
	parallel(b, "Next-with-a-store", nexts(opened))

	b.Run("impl=Fill,-256-at-a-time", func(b *testing.B) {
		const batch = 256
		share(b, func(b *testing.B, pb *testing.PB) {
			for ids := make([]snowflake.ID, batch); pb.Next(); {
				if err := opened.Fill(ids); err != nil {
					b.Error(err)
				}
			}
		})
		b.ReportMetric(float64(b.Elapsed())/float64(b.N)/batch, "ns/op")
	})
	clockRead(b)
}

// BenchmarkFormat has the usual layouts, whose sequence bits cap the steady rate.
func BenchmarkFormat(b *testing.B) {
	bwmarrinWith(b, "peer:bwmarrin", 12)
	parallel(b, "Next", nexts(newGenerator(b, snowflake.Config{})))
	sony, err := sonyflake.New(sonyflake.Settings{MachineID: func() (uint16, error) { return 1, nil }})
	must(b, err)
	parallel(b, "peer:Sonyflake", func(b *testing.B, pb *testing.PB) {
		for pb.Next() {
			if _, err := sony.NextID(); err != nil {
				b.Error(err)
			}
		}
	})
	parallel(b, "Next-in-Sonyflake's-layout", nexts(newGenerator(b, snowflake.Config{Layout: snowflake.Sonyflake()})))
}

// BenchmarkBurst takes a million IDs in the default layout, after a rest that lets
// the generator pay back what it may borrow.
func BenchmarkBurst(b *testing.B) {
	const borrow = 250 * time.Millisecond
	ids := make([]snowflake.ID, 1_000_000)
	burst := func(impl string, take func(*snowflake.Generator)) {
		b.Run("impl="+impl, func(b *testing.B) {
			g := newGenerator(b, snowflake.Config{Borrow: borrow})
			var taking time.Duration
			for b.Loop() {
				time.Sleep(borrow)
				began := time.Now()
				take(g)
				taking += time.Since(began)
			}
			b.ReportMetric(float64(b.N*len(ids))/taking.Seconds()/1e6, "M/s")
		})
	}
	burst("Next", func(g *snowflake.Generator) {
		for range ids {
			_, err := g.Next()
			must(b, err)
		}
	})
	burst("Fill", func(g *snowflake.Generator) { must(b, g.Fill(ids)) })
}

// BenchmarkSegment draws on a real PostgreSQL, once the step has adapted.
func BenchmarkSegment(b *testing.B) {
	ctx := context.Background()
	db, err := sql.Open("pgx", testserver.Postgres(b).URL)
	must(b, err)
	defer db.Close()
	store, err := sqlstore.New(ctx, db, sqlstore.Postgres)
	must(b, err)
	g, err := segment.Open(ctx, segment.FromStore(store, 1), "orders", segment.Config{})
	must(b, err)
	defer g.Close()
	for g.Stats().Step < 1_000_000 {
		_, err := g.Next(ctx)
		must(b, err)
	}
	parallel(b, "segment-on-PostgreSQL", func(b *testing.B, pb *testing.PB) {
		for pb.Next() {
			if _, err := g.Next(ctx); err != nil {
				b.Error(err)
			}
		}
	})
	atomicAdd(b)
}
