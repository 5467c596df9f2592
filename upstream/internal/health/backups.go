package health

import "time"

// needsBackups reports, for every second failure of a member that mostly fails,
// that one attempt should go to the backups. Idle backups would give the member
// no working peer to be compared with.
func (m *Member) needsBackups() bool {
	own := m.windowTally()
	mostlyFails := m.evidence.runLength >= 2*leastRun || own.failures >= 2*leastFailures && own.rate() > mostly
	return mostlyFails && (m.losses.failures+m.losses.busy)%2 == 0
}

const (
	// This many successes of a backup are enough for any comparison.
	backupSampleSize = 16
	// The pause after a sample that ejected nobody doubles between these two.
	firstBackupPause, longestBackupPause = 2 * time.Second, 30 * time.Second
)

// A backupSample limits the work that is sent to the backups for comparison. If
// they do no better, the work itself is at fault, and it should stay where it is.
type backupSample struct {
	sent        int
	pausedUntil time.Duration
	pause       backoff
}

func (s *backupSample) allow(now time.Duration) bool {
	if now < s.pausedUntil {
		return false
	}
	if s.sent++; s.sent == backupSampleSize {
		s.sent, s.pausedUntil = 0, now+s.pause.next(firstBackupPause, longestBackupPause, now)
		s.pause.returnedAt = s.pausedUntil
	}
	return true
}
