package route

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/upstream/internal/load"
	"github.com/rota/rota/upstream/internal/member"
)

func TestSubsetsThatOverlapMakeOnePeerSetForAWhile(t *testing.T) {
	listings := map[rune]*member.Listing{}
	for _, id := range "ABCDEFG" {
		listings[id] = member.New(member.Spec{ID: string(id)}, new(load.Meter)).Listing()
	}
	var sets peerSets
	share := func(now time.Duration, subsets ...string) {
		for _, subset := range subsets {
			var members []*member.Listing
			for _, id := range subset {
				members = append(members, listings[id])
			}
			sets.add(members, new(atomic.Int64), now)
		}
	}
	setsOf := func(ids string) (all []string) {
		for _, id := range ids {
			var set []byte
			for _, n := range sets.of(listings[id].Node) {
				set = append(set, n.ID...)
			}
			slices.Sort(set)
			all = append(all, string(set))
		}
		return all
	}
	share(time.Second, "AB", "CD", "EF", "BC", "AD", "G")
	assert.Equal(t, []string{"ABCD", "ABCD", "EF", ""}, setsOf("ADFG"))
	share(time.Second+sharingPeriod, "AB")
	assert.Equal(t, []string{"ABCD", "ABCD", "EF"}, setsOf("ADF"))
	share(time.Second+2*sharingPeriod, "CD")
	assert.Equal(t, []string{"AB", "CD", ""}, setsOf("ADF"))
}
