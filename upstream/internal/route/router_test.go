package route

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/upstream/internal/admission"
	"github.com/rota/rota/upstream/internal/health"
	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
)

// newTestRouter has the weighted policy, and a healthy member for each spec.
func newTestRouter(specs ...member.Spec) (*Router, []*member.Node) {
	clock, latency, gate := new(load.Clock), new(load.GroupLatency), new(admission.Gate[*member.Node])
	clock.Start()
	gate.Init(admission.Config[*member.Node]{Clock: clock, Latency: latency})
	policies := Policies()
	r := New(Config{Policy: policies[slices.IndexFunc(policies, func(p Policy) bool { return p.Name == "weighted" })]}, clock, latency, gate)
	var nodes []*member.Node
	for _, spec := range specs {
		nodes = append(nodes, member.New(spec, new(load.Meter)))
		r.SetStatus(nodes[len(nodes)-1], &health.Status{State: health.Healthy})
	}
	r.SetMembers(nodes)
	return r, nodes
}

func TestFirstChoicesFollowTheWeightsOfFitMembers(t *testing.T) {
	r, nodes := newTestRouter(member.Spec{ID: "a", Weight: 1}, member.Spec{ID: "b", Weight: 3}, member.Spec{ID: "c", Weight: 1})
	r.SetStatus(nodes[2], &health.Status{State: health.Ejected})
	r.Refresh()
	counts := map[string]int{}
	for range 8 {
		var req Request
		require.NoError(t, r.Pick(&req, time.Second))
		counts[req.First.ID]++
	}
	assert.Equal(t, map[string]int{"a": 2, "b": 6}, counts)
}

func TestFailoverTriesBackupsAndThenTheEjectedAndThenThoseThatAreDown(t *testing.T) {
	r, nodes := newTestRouter(member.Spec{ID: "down", Weight: 1}, member.Spec{ID: "ejected", Weight: 1},
		member.Spec{ID: "backup", Weight: 1, Priority: 1}, member.Spec{ID: "healthy", Weight: 1})
	r.SetStatus(nodes[0], &health.Status{State: health.Down})
	r.SetStatus(nodes[1], &health.Status{State: health.Ejected})
	var req Request
	for _, want := range []string{"healthy", "backup", "ejected", "down"} {
		n, _, _ := r.Fallback(&req, time.Second)
		require.Equal(t, want, n.ID)
		req.Past = req.Past.Then(n.ID, false, 0)
	}
	_, _, lack := r.Fallback(&req, time.Second)
	assert.Equal(t, NoneFit, lack)
}
