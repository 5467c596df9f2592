package replication

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/rota/rota/rotasql/internal/sqlerr"
)

// Only MariaDB runs a comment that starts with M!, and only MySQL runs one for version 8.
//
// MariaDB's gtid_current_pos also counts what somebody wrote directly to a replica, which could
// stand in for a write of the primary. So a replica is judged by gtid_slave_pos.
const (
	mysqlQuery = `SELECT CONCAT(@@global.read_only) IN ('0', 'OFF'), @@global.log_bin,
	CONCAT_WS(' ', @@global.server_id, @@global.hostname, @@global.port)
	/*M! , TRUE, TRUE, @@global.gtid_current_pos, @@global.gtid_slave_pos */
	/*!80000 , FALSE, @@global.gtid_mode = 'ON', @@global.gtid_executed, @@global.gtid_executed */`
	sourcesQuery = `SHOW /*M! ALL SLAVES */ /*!80000 REPLICA */ STATUS`
)

// MySQL is the [Dialect] of MySQL 8.0.22 and MariaDB 10.5, and of later versions.
func MySQL(ctx context.Context, conn *sql.Conn, _ Answer) (a Answer, err error) {
	var writable, logs, mariaDB, gtids bool
	var own, replayed string
	if err := conn.QueryRowContext(ctx, mysqlQuery).Scan(&writable, &logs, &a.identity, &mariaDB, &gtids, &own, &replayed); err != nil {
		return a, err
	}
	if !writable {
		a.notWritable = "read_only is on"
	} else if a.notWritable, err = sourceOf(ctx, conn, mariaDB); err != nil {
		return a, err
	}
	if a.commits = own; a.notWritable != "" {
		own = replayed
	}
	switch {
	case !gtids:
		a.noPosition = errors.New("reads from replicas need gtid_mode = ON")
	case !logs && a.notWritable == "":
		a.noPosition = errors.New("reads from replicas need log_bin on the primary")
	case mariaDB:
		a.position, a.noPosition = parseDomains(own)
	default:
		a.position, a.noPosition = parseGTIDSet(own)
	}
	return a, nil
}

// sourceOf finds a replica that is not read-only, which is how both servers come. One whose
// replication is only stopped is still a replica.
func sourceOf(ctx context.Context, conn *sql.Conn, mariaDB bool) (notWritable string, _ error) {
	rows, err := conn.QueryContext(ctx, sourcesQuery)
	if sqlerr.Number(err) == 1227 { // access denied
		grant := "REPLICATION CLIENT"
		if mariaDB {
			grant = "SLAVE MONITOR"
		}
		return "", fmt.Errorf("its user needs GRANT %s ON *.*: %w", grant, err)
	} else if err != nil {
		return "", err
	}
	if rows.Next() {
		notWritable = "it has a replication source, which a promotion removes with RESET REPLICA ALL"
	}
	return notWritable, cmp.Or(rows.Err(), rows.Close())
}
