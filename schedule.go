package rota

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// longestCycle keeps a cycle within 128 KiB, and its indexes within 16 bits.
const longestCycle = 1 << 16

// smoothCycle returns one cycle of turns for positive weights, starting with
// node 0, or nil if it would be longer than longestCycle.
//
// In a cycle of length L, turn k of a node with weight w belongs between
// positions kL/w and (k+1)L/w. Placing the turns by earliest deadline always
// fits each into its window, which keeps every node within one pick of its
// ideal count from the cycle's start, and so within two over any run.
func smoothCycle(weights []int) []uint16 {
	factor := 0
	for _, w := range weights {
		factor = gcd(factor, w)
	}
	var length uint64
	for _, w := range weights {
		if length += uint64(w / factor); length > longestCycle {
			return nil
		}
	}

	type turn struct {
		deadline      uint32
		release, node uint16
	}
	turns := make([]turn, 0, length)
	for node, w := range weights {
		w := uint64(w / factor)
		for k := range w {
			turns = append(turns, turn{uint32(((k+1)*length + w - 1) / w), uint16(k * length / w), uint16(node)})
		}
	}
	slices.SortFunc(turns, func(a, b turn) int {
		return cmp.Or(cmp.Compare(a.deadline, b.deadline), cmp.Compare(a.node, b.node))
	})

	cycle := make([]uint16, length)
	skip := make([]int32, length+1) // how many positions from here are known to be taken
	for _, t := range turns {
		at := int32(t.release)
		for skip[at] != 0 {
			skip[at] += skip[at+skip[at]]
			at += skip[at]
		}
		cycle[at], skip[at] = t.node, 1
	}
	first := slices.Index(cycle, 0)
	return slices.Concat(cycle[first:], cycle[:first])
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// An aliasTable is Walker's alias method: one equally likely column per node,
// shared between that node and at most one other.
type aliasTable []column

type column struct {
	cut   uint64 // below this point, the column's own node
	alias int    // from there on, this one
}

func newAliasTable(weights []int) aliasTable {
	var mean float64
	for _, w := range weights {
		mean += float64(w) / float64(len(weights))
	}
	table := make(aliasTable, len(weights))
	owed := make([]float64, len(weights)) // in columns
	var light, heavy []int
	for node, w := range weights {
		table[node].alias = node
		if owed[node] = float64(w) / mean; owed[node] < 1 {
			light = append(light, node)
		} else {
			heavy = append(heavy, node)
		}
	}
	for len(light) > 0 && len(heavy) > 0 {
		node, filler := light[0], heavy[0]
		light = light[1:]
		table[node] = column{uint64(math.Ldexp(max(owed[node], 0), 64)), filler}
		if owed[filler] -= 1 - owed[node]; owed[filler] < 1 {
			light, heavy = append(light, filler), heavy[1:]
		}
	}
	return table
}

// at returns a ticket's node. Multiples of the golden ratio cover the table far
// more evenly than random numbers would.
func (t aliasTable) at(ticket uint64) int {
	node, point := bits.Mul64(ticket*0x9e3779b97f4a7c15, uint64(len(t)))
	if point < t[node].cut {
		return int(node)
	}
	return t[node].alias
}
