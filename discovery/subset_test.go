package discovery_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/upstream"
)

type numberList = []upstream.Member[int]

func numbered(count int) (list numberList) {
	for i := range count {
		list = append(list, upstream.Member[int]{ID: fmt.Sprint("m", i), Value: i})
	}
	return list
}

// newSubset returns a function that gives one list to a subset. The feed fails after
// each list, so every call also runs it again.
func newSubset(t *testing.T, size int) func(numberList) numberList {
	var next numberList
	lost := errors.New("connection lost")
	feed := discovery.Subset(func(_ context.Context, publish func(numberList) error) error {
		return errors.Join(publish(next), lost)
	}, size)
	return func(all numberList) (got numberList) {
		next = all
		require.ErrorIs(t, feed(t.Context(), func(list numberList) error { got = list; return nil }), lost)
		return got
	}
}

// without returns the members of a whose IDs are not in b.
func without(a, b numberList) numberList {
	return slices.DeleteFunc(slices.Clone(a), func(m upstream.Member[int]) bool {
		return slices.ContainsFunc(b, func(other upstream.Member[int]) bool { return other.ID == m.ID })
	})
}

func TestSubsetTakesItsSizeFromEachPriorityAndZone(t *testing.T) {
	t.Parallel()
	all := numbered(62)
	for i := range all {
		all[i].Priority, all[i].Zone, all[i].Weight, all[i].MaxInFlight = i%2, fmt.Sprint(i%3), i, i
	}
	all[60].Zone, all[61].Zone = "small", ""
	before := slices.Clone(all)
	got := newSubset(t, 3)(all)
	counts := map[string]int{}
	for _, m := range got {
		counts[fmt.Sprint(m.Priority, "/", m.Zone)]++
	}
	assert.Equal(t, map[string]int{"0/0": 3, "0/1": 3, "0/2": 3, "1/0": 3, "1/1": 3, "1/2": 3, "0/small": 1, "1/": 1}, counts)
	assert.Subset(t, all, got, "members keep their fields")
	assert.Equal(t, before, all, "the feed's own list is left alone")
}

func TestSubsetMatchesZonesInAnyLetterCase(t *testing.T) {
	t.Parallel()
	all := numbered(20)
	for i := range all {
		all[i].Zone = []string{"phx", "PHX"}[i%2]
	}
	assert.Len(t, newSubset(t, 3)(all), 3)
}

func TestSubsetIsTheSameAfterARestartInAnyOrderAndAtAnyWeights(t *testing.T) {
	t.Parallel()
	all, subset := numbered(100), newSubset(t, 10)
	first := subset(all)
	require.Len(t, first, 10)
	assert.Empty(t, subset(nil))
	slices.Reverse(all)
	for i := range all {
		all[i].Weight = 1 + i*i
	}
	assert.Empty(t, without(first, subset(all)))
}

func TestOneChangeReplacesAtMostOneMemberOfASubset(t *testing.T) {
	t.Parallel()
	all, subset := numbered(30), newSubset(t, 8)
	before := subset(all)
	for step := range 1000 {
		switch i := rand.N(len(all)); step % 3 {
		case 0:
			all = append(all, upstream.Member[int]{ID: fmt.Sprint("new", step)})
		case 1:
			all = slices.Delete(all, i, i+1)
		default:
			all[i].Draining = !all[i].Draining
		}
		after := subset(all)
		require.LessOrEqual(t, len(without(after, before)), 1)
		require.LessOrEqual(t, len(without(before, after)), 1)
		before = after
	}
}

func TestDrainingMemberStaysInItsSubsetAndIsReplaced(t *testing.T) {
	t.Parallel()
	all, subset := numbered(20), newSubset(t, 4)
	first := subset(all)
	inside, outside := first[0].Value, without(all, first)[0].Value
	all[inside].Draining, all[outside].Draining = true, true
	for range 2 {
		got := subset(all)
		assert.Len(t, got, 5)
		assert.Contains(t, got, all[inside])
		assert.NotContains(t, got, all[outside])
	}
	all[inside].Draining = false
	assert.Equal(t, first, subset(all))
}

func TestSubsetsOfManyGatewaysCoverTheMembersEvenly(t *testing.T) {
	t.Parallel()
	all, users := numbered(20), make([]int, 20)
	for range 2000 {
		for _, m := range newSubset(t, 5)(all) {
			users[m.Value]++
		}
	}
	for _, count := range users {
		assert.InDelta(t, 500, count, 140) // seven standard deviations
	}
}

func TestSubsetReportsABadSizeAndARefusedList(t *testing.T) {
	t.Parallel()
	group, err := upstream.New(nil, upstream.Config[int]{})
	require.NoError(t, err)
	defer group.Close()
	feed := func(_ context.Context, publish func(numberList) error) error {
		return publish(numberList{{ID: "a", Weight: -1}})
	}
	for size, want := range map[int]string{0: "is 0, must be above 0", -2: "is -2, must be above 0", 1: "negative weight"} {
		_, err := discovery.Follow(t.Context(), group, discovery.Subset(feed, size), discovery.Config{})
		assert.ErrorContains(t, err, want)
	}
}

func TestSubsetKeepsAMemberThatIsNotReadyAndTakesItBack(t *testing.T) {
	t.Parallel()
	subset, all := newSubset(t, 3), numbered(20)
	before := subset(all)
	flapping := &all[before[0].Value]
	flapping.NotReady = true
	during := subset(all)
	assert.Len(t, during, 4)
	assert.Contains(t, during, *flapping)
	flapping.NotReady = false
	assert.Equal(t, before, subset(all))
}
