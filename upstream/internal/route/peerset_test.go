package route

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
)

func TestSubsetsThatOverlapMakeOnePeerSet(t *testing.T) {
	listings := map[rune]*member.Listing{}
	for _, id := range "ABCDEFG" {
		listings[id] = member.New(member.Spec{ID: string(id)}, new(load.Meter)).Listing()
	}
	var sets peerSets
	for _, subset := range []string{"AB", "CD", "EF", "BC", "AD", "G"} {
		var members []*member.Listing
		for _, id := range subset {
			members = append(members, listings[id])
		}
		sets.join(members)
	}
	for id, want := range map[rune]string{'A': "ABCD", 'B': "ABCD", 'C': "ABCD", 'D': "ABCD", 'E': "EF", 'F': "EF", 'G': ""} {
		var got []byte
		if set := sets.byNode[listings[id].Node]; set != nil {
			for _, n := range set.Nodes {
				got = append(got, n.ID...)
			}
		}
		slices.Sort(got)
		assert.Equal(t, want, string(got), "the set of %c", id)
	}
}
