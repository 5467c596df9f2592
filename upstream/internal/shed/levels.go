package shed

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// levels decide what a limit refuses when work differs in criticality.
//
// A gateway's limit may be only a few places, and work that must find one of them free is often
// refused by chance. So the levels that together ask for clearly less than the members answer are let
// past the limit. The next has the places that are left, and those below it get them only while
// it has no need of them.
type levels struct {
	all     []level // the most critical first
	answers float64
	fadedAt time.Duration
}

// A level's arrivals fade as the answers do, so the two can be compared.
type level struct {
	criticality int
	arrivals    float64
	refusedAt   time.Duration
}

const (
	// Counts fade by a factor of e in this many timeouts. A gateway with ten requests in each
	// then knows its rates to a tenth.
	memory = 8
	// Work that asks for up to this part of what is answered passes, which leaves room for that error.
	passingShare = 0.85
	// Any further criticality shares the level below it, or the lowest.
	maxLevels = 16
)

func (ls *levels) fade(timeout, now time.Duration) {
	if now-ls.fadedAt < timeout/4 {
		return
	}
	left := math.Exp(-float64(now-ls.fadedAt) / float64(memory*timeout))
	ls.answers, ls.fadedAt = ls.answers*left, now
	for i := range ls.all {
		ls.all[i].arrivals *= left
	}
	ls.all = slices.DeleteFunc(ls.all, func(l level) bool { return l.arrivals < 0.1 })
}

// find returns the index of a criticality's level, which it may add.
func (ls *levels) find(criticality int) int {
	i, found := slices.BinarySearchFunc(ls.all, criticality, func(l level, c int) int { return cmp.Compare(c, l.criticality) })
	if !found && len(ls.all) < maxLevels {
		ls.all = slices.Insert(ls.all, i, level{criticality: criticality})
	}
	return min(i, len(ls.all)-1)
}

// passes reports whether a level is let past the limit. The lowest never is.
func (ls *levels) passes(i int, answers float64) bool {
	var arrivals float64
	for _, l := range ls.all[:i+1] {
		arrivals += l.arrivals
	}
	return i < len(ls.all)-1 && arrivals <= passingShare*answers
}

// yields reports whether a more critical level has been refused since the given time.
func (ls *levels) yields(i int, since time.Duration) bool {
	return slices.ContainsFunc(ls.all[:i], func(l level) bool { return l.refusedAt > since })
}
