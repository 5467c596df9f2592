package upstream

import (
	"slices"
	"time"
)

// A member is judged by comparison with peers that work, and idle backups show
// nothing. So while the primaries fail or hang, the backups get a part of the work.

// tryBackupTier moves a request's first choice to the backups, if the chosen
// member needs the comparison. The backups may pass it on in the same way.
func (g *Group[T]) tryBackupTier(v *view[T], r *request[T], now time.Duration) error {
	for r.first != nil && (r.first.yieldsToBackups.Load() || r.first.meter.Quiet()) {
		backups := v.backupsOf(r.tier)
		if backups == nil || !r.first.yieldsToBackups.Swap(false) && !g.quietTooLong(r.first, now) {
			break
		}
		if err := backups.pick(r); err != nil {
			return err
		}
	}
	return nil
}

// quietTooLong reports true once in each silence limit, while neither n nor any
// other member answers.
func (g *Group[T]) quietTooLong(n *Node[T], now time.Duration) bool {
	since, _ := n.meter.Unanswered()
	return !g.cfg.Ejection.Disabled && n.meter.Quiet() &&
		g.router.backupTryDue(max(since, g.latency.LastAnswerAt()), g.silenceLimit(n), now)
}

// backupsOf returns the first tier after t that has a fit member, or nil.
func (v *view[T]) backupsOf(t *tier[T]) *tier[T] {
	for _, backups := range v.tiers[slices.Index(v.tiers, t)+1:] {
		if len(backups.fit) > 0 {
			return backups
		}
	}
	return nil
}

// backupTryDue reports true at most once in each interval of quiet.
func (r *router[T]) backupTryDue(quietSince, interval, now time.Duration) bool {
	last := r.backupTriedAt.Get()
	return now-max(quietSince, last) >= interval && r.backupTriedAt.CompareAndSwap(last, now)
}
