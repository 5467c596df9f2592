package healthcheck

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
)

func TestSlowProbeDelaysNoOtherMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock load.Clock
		clock.Start()
		c := New(Config{Interval: time.Second, Timeout: time.Hour, Concurrency: 2, Probe: func(ctx context.Context, n *member.Node) error {
			if n.ID == "slow" {
				<-ctx.Done()
			}
			return nil
		}}, &clock)
		nodes := []*member.Node{member.New(member.Spec{ID: "slow"}, new(load.Meter)), member.New(member.Spec{ID: "quick"}, new(load.Meter))}
		c.Add(nodes)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		context.AfterFunc(ctx, nodes[0].Close)
		var results atomic.Int64
		c.Run(ctx, func(*member.Node, error) { results.Add(1) })
		assert.InDelta(t, 60, results.Load(), 7)
	})
}
