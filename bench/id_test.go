package bench

import (
	"testing"
	"time"

	bwmarrin "github.com/bwmarrin/snowflake"

	"github.com/rota/rota/snowflake"
)

// With 12 sequence bits every generator stops at the format's 244 ns per ID.
// With 20, the code is what gets measured.
func BenchmarkID(b *testing.B) {
	b.Run("sequence=20", func(b *testing.B) { compareIDs(b, 20) })
	b.Run("sequence=12", func(b *testing.B) { compareIDs(b, 12) })
}

func compareIDs(b *testing.B, sequenceBits uint8) {
	bwmarrin.NodeBits, bwmarrin.StepBits = 22-sequenceBits, sequenceBits
	node, err := bwmarrin.NewNode(1)
	if err != nil {
		b.Fatal(err)
	}
	parallel(b, "impl=bwmarrin", func(_ *testing.B, pb *testing.PB) {
		for pb.Next() {
			node.Generate()
		}
	})

	layout := snowflake.Twitter()
	layout.DatacenterBits, layout.WorkerBits, layout.SequenceBits = 0, int(bwmarrin.NodeBits), int(sequenceBits)
	g, err := snowflake.New(snowflake.Config{Layout: layout, Worker: 1})
	if err != nil {
		b.Fatal(err)
	}
	parallel(b, "impl=Next", func(b *testing.B, pb *testing.PB) {
		for pb.Next() {
			if _, err := g.Next(); err != nil {
				b.Error(err)
			}
		}
	})
	b.Run("impl=Fill", func(b *testing.B) {
		const batch = 256
		b.ReportAllocs()
		b.RunParallel(func(pb *testing.PB) {
			for ids := make([]snowflake.ID, batch); pb.Next(); {
				if err := g.Fill(ids); err != nil {
					b.Error(err)
				}
			}
		})
		b.ReportMetric(float64(b.Elapsed())/float64(b.N)/batch, "ns/op") // per ID
	})

	base := time.Now()
	parallel(b, "impl=floor", func(_ *testing.B, pb *testing.PB) {
		for pb.Next() {
			_ = time.Since(base)
		}
	})
}
