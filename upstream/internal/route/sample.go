package route

import (
	"slices"
	"time"

	"github.com/rota/rota/upstream/internal/member"
)

// A member is judged by comparison with peers that work, and idle backups or other zones
// show nothing. So while a member fails or hangs, the next tier gets a part of its work.

// tryBackupTier moves a request's first choice to the backups, if the chosen
// member needs the comparison. The backups may pass it on in the same way.
func (r *Router) tryBackupTier(v *view, req *Request, now time.Duration) error {
	for req.First != nil && (req.First.Diverts() || req.First.Meter.Quiet()) {
		backups := v.backupsOf(req.tier)
		if backups == nil || !req.First.TakeDiverted() && !r.quietTooLong(req.First, now) {
			break
		}
		if err := backups.pick(req); err != nil {
			return err
		}
	}
	return nil
}

// quietTooLong reports true once in each silence limit, while neither n nor any
// of its peers answers.
func (r *Router) quietTooLong(n *member.Node, now time.Duration) bool {
	since, _ := n.Meter.Unanswered()
	return r.config().Silence != 0 && n.Meter.Quiet() &&
		r.backupTryDue(max(since, r.lastAnswerAt(n, now)), r.latency.SilenceLimit(n.Meter.Latency(), r.config().Silence), now)
}

// backupsOf returns the first tier after t that has a fit member, or nil.
func (v *view) backupsOf(t *tier) *tier {
	for _, backups := range v.tiers[slices.Index(v.tiers, t)+1:] {
		if len(backups.fit) > 0 {
			return backups
		}
	}
	return nil
}

// backupTryDue reports true at most once in each interval of quiet.
func (r *Router) backupTryDue(quietSince, interval, now time.Duration) bool {
	last := r.backupTriedAt.Get()
	return now-max(quietSince, last) >= interval && r.backupTriedAt.CompareAndSwap(last, now)
}

// Peers says what a member could be compared with.
type Peers struct {
	NextTier  bool // the group has backups or other zones
	OtherZone bool // the member is local, and another zone has a fit member of its priority
	Alone     bool // none of its peers is a fit member of its tier
}

// PeersOf returns those of n.
func (r *Router) PeersOf(n *member.Node, now time.Duration) Peers {
	v := r.view.Load()
	if v == nil || len(v.tiers) < 2 {
		return Peers{}
	}
	for _, t := range v.tiers {
		if t.offers(n.Listing(), r.config().Zone) {
			alone := len(t.fit) == 1
			if set := r.PeerSetOf(n, now); set != nil {
				alone = !slices.ContainsFunc(set, func(p *member.Node) bool {
					return p != n && p.State().Fit() && t.offers(p.Listing(), r.config().Zone)
				})
			}
			return Peers{true, v.remoteOf(t) != nil, alone}
		}
	}
	return Peers{NextTier: true} // the view is older than the listing
}
