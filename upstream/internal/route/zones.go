package route

import (
	"slices"
	"strings"

	"github.com/rota/rota/upstream/internal/member"
)

// Zones match in any letter case. Members keep their own spelling, which statistics show.
func sameZone(a, b string) bool  { return strings.EqualFold(a, b) }
func zoneKey(zone string) string { return strings.ToLower(zone) }

// A level is the members of one priority, while they are being arranged into tiers.
// With zones, the other zones are tiers after the caller's own. So they take its
// retries and its overflow, and serve as peers when it fails, as backups do.
type level struct {
	tiers             []*tier
	weight, fitWeight float64
}

func newLevel(members []*member.Listing, ownZone string) level {
	zoned := ownZone != "" &&
		slices.ContainsFunc(members, func(m *member.Listing) bool { return sameZone(m.Zone, ownZone) }) &&
		!slices.ContainsFunc(members, func(m *member.Listing) bool { return m.Zone == "" })
	own := &tier{priority: members[0].Priority}
	if zoned {
		own.zone = zoneKey(ownZone)
	}
	l, byZone := level{tiers: []*tier{own}}, map[string]*tier{}
	var remote []entry
	for _, m := range members {
		t, e := own, entry{m.Node, m.Node.Seed, m.Weight}
		if zoned && !sameZone(m.Zone, ownZone) {
			zone := zoneKey(m.Zone)
			if t = byZone[zone]; t == nil {
				t = &tier{priority: m.Priority, zone: zone, remote: true}
				byZone[zone], l.tiers = t, append(l.tiers, t)
			}
			remote = append(remote, e)
		} else {
			own.all = append(own.all, e)
		}
		l.weight += float64(m.Weight)
		if m.Node.State().Fit() {
			t.fit, t.weight = append(t.fit, e), t.weight+float64(m.Weight)
			l.fitWeight += float64(m.Weight)
		}
	}
	for _, t := range l.tiers[1:] {
		t.all = remote
	}
	return l
}

// divide gives each tier its part of the level's first choices, which are those from
// one reach to another.
//
// Each of n zones is taken to send 1/n of all work. A zone with less than 1/n of the
// fit weight keeps what it can carry, and sends the rest to the zones that have more,
// by how much more. With no fit member of its own, it spreads its work by weight.
func (l level) divide(from, to float64) {
	var zones float64
	for _, t := range l.tiers {
		if t.weight > 0 {
			zones++
		}
	}
	own, remote := l.tiers[0], l.tiers[1:]
	spare := func(t *tier) float64 {
		if own.weight == 0 {
			return t.weight
		}
		return max(t.weight*zones-l.fitWeight, 0)
	}
	var left float64 // the spare weight of the tiers that have no part yet
	for _, t := range remote {
		left += spare(t)
	}
	if own.reach = to; own.weight*zones < l.fitWeight {
		own.reach = from + (to-from)*own.weight*zones/l.fitWeight
	}
	for total, i := left, 0; i < len(remote); i++ {
		left -= spare(remote[i])
		remote[i].reach = to - (to-own.reach)*left/max(total, 1)
	}
}

// offers reports whether m is among the members that the fallback finds in t.
func (t *tier) offers(m *member.Listing, ownZone string) bool {
	return m.Priority == t.priority && (t.zone == "" || t.remote != sameZone(m.Zone, ownZone))
}
