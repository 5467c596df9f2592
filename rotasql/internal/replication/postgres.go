package replication

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/rota/rota/rotasql/internal/sqlerr"
)

// The snapshot is taken first, so each commit that it shows lies before the position. That is the
// insert position, since a commit need not be flushed under synchronous_commit = off. The snapshot
// changes only when a transaction ends. So the log of one that is still open, which a replica may not
// get for many seconds, makes no replica late.
//
// A replica's timeline is in pg_stat_wal_receiver, for a user with pg_read_all_stats. The control
// file has it for everybody, but only once the replica has written something of that timeline to disk.
const postgresQuery = `SELECT standby, current_setting('transaction_read_only') = 'on', pg_current_snapshot()::text,
	(SELECT system_identifier FROM pg_control_system()),
	CASE WHEN standby THEN greatest(
			(SELECT received_tli FROM pg_stat_wal_receiver),
			(SELECT min_recovery_end_timeline FROM pg_control_recovery()),
			(SELECT timeline_id FROM pg_control_checkpoint()))
		ELSE ('x' || left(pg_walfile_name(pg_current_wal_insert_lsn()), 8))::bit(32)::int END,
	(CASE WHEN standby THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END - '0/0')::bigint,
	extract(epoch FROM pg_postmaster_start_time())::text
FROM pg_is_in_recovery() AS standby`

// Postgres is the [Dialect] of PostgreSQL 13 and later, with streaming replication.
func Postgres(ctx context.Context, conn *sql.Conn, last Answer) (a Answer, err error) {
	var standby, readOnly bool
	var at walPosition
	var offset sql.NullInt64
	err = conn.QueryRowContext(ctx, postgresQuery).Scan(&standby, &readOnly, &a.commits, &at.system, &at.timeline, &offset, &a.identity)
	if sqlerr.State(err) == "42501" { // insufficient_privilege
		return a, fmt.Errorf("its user needs GRANT pg_monitor, and GRANT EXECUTE on any function named here: %w", err)
	} else if err != nil {
		return a, err
	}
	switch at.offset = offset.Int64; {
	case standby:
		a.notWritable = "it is a standby"
		// Its receiver ends when the primary dies, and the control file may be behind.
		if was, ok := last.position.(walPosition); ok && last.notWritable != "" && was.system == at.system && was.offset <= at.offset {
			at.timeline = max(at.timeline, was.timeline)
		}
	case readOnly:
		a.notWritable = "its transactions are read-only"
	default:
		at.offset = beforePageHeader(at.offset)
	}
	if !offset.Valid {
		a.noPosition = errors.New("it has replayed nothing")
		return a, nil
	}
	a.position, a.commits = at, fmt.Sprint(at.system, at.timeline, " ", a.commits)
	return a, nil
}

// A walPosition is a place in the write-ahead log. Each promotion starts a timeline, whose offsets
// are also those of the writes that the old primary did not pass on.
type walPosition struct{ system, timeline, offset int64 }

func (p walPosition) includes(other position) bool {
	o, ok := other.(walPosition)
	return ok && p.system == o.system && p.timeline == o.timeline && p.offset >= o.offset
}

// beforePageHeader returns the end of the last record. If that has filled its page, the insert
// position is past the next page's header, where a replica gets only with the next record.
func beforePageHeader(offset int64) int64 {
	const page, header, smallestSegment, segmentHeader = 8 << 10, 24, 1 << 20, 40
	if offset%page == header || offset%smallestSegment == segmentHeader {
		return offset - offset%page
	}
	return offset
}
