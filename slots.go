package rota

import (
	"math/bits"

	"github.com/rota/rota/internal/base/mix"
)

// This file decides where Consistent puts a key, which is a stored format.
//
// Draw k of a node, from 0, is output k of SplitMix64 seeded with the hash of
// its ID. The draw's top 18 bits name a slot, and with its low 32 bits as a
// fraction f it happens at time (k+f)/weight. The earliest draw owns the slot;
// in a tie the lesser ID wins. No node's draws depend on the others, so a change
// to one node cannot move a slot between two others.

const (
	slotBits  = 18
	slotCount = 1 << slotBits
)

// An owner is a node's index, in the fewest bytes that the list allows.
type owner interface{ uint8 | uint16 | uint32 }

// A slotTable has each slot's owner, in one of its arrays. For a single node it has none.
type slotTable struct {
	narrow *[slotCount]uint8
	medium *[slotCount]uint16
	wide   *[slotCount]uint32
}

// newSlotTable takes claimants in order of ID.
func newSlotTable(claimants []claimant) (t slotTable) {
	switch n := len(claimants); {
	case n == 1:
	case n <= 1<<8:
		t.narrow = raceForSlots[uint8](claimants)
	case n <= 1<<16:
		t.medium = raceForSlots[uint16](claimants)
	default:
		t.wide = raceForSlots[uint32](claimants)
	}
	return t
}

func (t *slotTable) ownerOf(slot uint64) int {
	switch {
	case t.narrow != nil:
		return int(t.narrow[slot])
	case t.medium != nil:
		return int(t.medium[slot])
	case t.wide != nil:
		return int(t.wide[slot])
	default:
		return 0
	}
}

func slotOf(hash uint64) uint64 { return hash >> (64 - slotBits) }

// A race is the work of filling a slotTable.
type race[O owner] struct {
	claimants []claimant
	owners    *[slotCount]O
	// draws holds the number of each owner's draw, for a contest in the same round.
	draws *[slotCount]uint32
	// claimed slots have an owner, and settled ones had it before this round.
	// Nine draws in ten hit a settled slot, and these fit in the fastest cache.
	claimed, settled slotSet
	unclaimed        int
	hits             [batch]uint32
}

type slotSet [slotCount / 64]uint64

func (s *slotSet) has(slot uint64) bool { return s[slot/64]&(1<<(slot%64)) != 0 }

// batch is how many draws are sifted at a time.
const batch = 512

// raceForSlots runs in rounds, each making
// all the draws up to a later time, until every slot has been drawn. The result
// does not depend on the length of a round, so floating point is harmless there.
func raceForSlots[O owner](claimants []claimant) *[slotCount]O {
	var heaviest uint64
	var total float64
	for _, c := range claimants {
		heaviest, total = max(heaviest, c.weight), total+float64(c.weight)
	}
	// In a short round few slots are contested, and in a long one each node makes enough draws
	// to pay for its turn. Time is counted in draws of the heaviest node.
	draws := min(max(slotCount/16, 64*len(claimants)), slotCount/2)
	round := uint64(float64(heaviest)/total*float64(draws)*(1<<32)) + 1

	r := &race[O]{claimants: claimants, owners: new([slotCount]O), draws: new([slotCount]uint32), unclaimed: slotCount}
	drawn := make([]uint64, len(claimants))
	for now := round; r.unclaimed > 0; now += round {
		for node, c := range claimants {
			high, low := bits.Mul64(now, c.weight)
			limit, _ := bits.Div64(high, low, heaviest)
			end := limit >> 32
			if timeOf(c.seed, end) <= limit {
				end++
			}
			for k := drawn[node]; k < end; k += batch {
				r.claim(O(node), sift(c.seed, k, min(k+batch, end), &r.settled, &r.hits))
			}
			drawn[node] = end
		}
		r.settled = r.claimed
	}
	return r.owners
}

// timeOf returns k+f of a node's draw, in 32.32 fixed point.
func timeOf(seed, k uint64) uint64 { return k<<32 | mix.Stream(seed, k)&(1<<32-1) }

// sift returns the numbers of the draws from k up to end whose slots are not settled. It takes no
// branch on a draw, since that could not be predicted.
//
//go:noinline
func sift(seed, k, end uint64, settled *slotSet, hits *[batch]uint32) []uint32 {
	// Inlined, the loop would not keep its variables in registers.
	var count uint
	for state := seed + k*mix.Step; k < end; k, state = k+1, state+mix.Step {
		var open uint
		if !settled.has(slotOf(mix.HashTop(state))) {
			open = 1
		}
		hits[count%batch], count = uint32(k), count+open
	}
	return hits[:count]
}

// claim gives a node the slots of its draws, unless another was there earlier in the round.
func (r *race[O]) claim(node O, hits []uint32) {
	seed := r.claimants[node].seed
	for _, k := range hits {
		switch slot := slotOf(mix.Stream(seed, uint64(k))); {
		case !r.claimed.has(slot):
			r.claimed[slot/64] |= 1 << (slot % 64)
			r.unclaimed--
			fallthrough
		case r.beatsOwner(slot, node, k):
			r.owners[slot], r.draws[slot] = node, k
		}
	}
}

// beatsOwner compares two times exactly, by cross-multiplying in 128 bits.
func (r *race[O]) beatsOwner(slot uint64, node O, k uint32) bool {
	rival, owner := r.claimants[node], r.claimants[r.owners[slot]]
	high, low := bits.Mul64(timeOf(rival.seed, uint64(k)), owner.weight)
	ownerHigh, ownerLow := bits.Mul64(timeOf(owner.seed, uint64(r.draws[slot])), rival.weight)
	return high < ownerHigh || high == ownerHigh && low < ownerLow
}
