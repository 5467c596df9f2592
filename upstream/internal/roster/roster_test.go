package roster

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/upstream/internal/member"
)

func ids(nodes []*member.Node) (all string) {
	for _, n := range nodes {
		all += n.ID
	}
	return all
}

func TestReplaceSaysWhatChanged(t *testing.T) {
	r := New(func(*member.Node) any { return nil })
	r.Replace([]member.Spec{{ID: "a"}, {ID: "b"}, {ID: "c"}, {ID: "d", NotReady: true}})
	c := r.Replace([]member.Spec{{ID: "b", Instance: "2"}, {ID: "c", Draining: true}, {ID: "d"}, {ID: "e"}})
	assert.Equal(t, []string{"bcde", "be", "ab", "b", "c", "d", "d"},
		[]string{ids(c.Nodes), ids(c.Added), ids(c.Removed), ids(c.Replaced), ids(c.Drained), ids(c.Resumed), ids(c.Readied)})
}

func TestMemberThatReturnsTakesOverItsMeter(t *testing.T) {
	r := New(func(*member.Node) any { return nil })
	meter := r.Replace([]member.Spec{{ID: "a"}}).Nodes[0].Meter
	meter.EnterFreely()
	assert.NotSame(t, meter, r.Replace([]member.Spec{{ID: "a", Instance: "2"}}).Nodes[0].Meter)
	r.DropIdle()
	assert.Same(t, meter, r.Replace([]member.Spec{{ID: "a"}}).Nodes[0].Meter)
}
