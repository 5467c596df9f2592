package rotasql

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/rota/rota/rotasql/internal/sqlerr"
	"github.com/rota/rota/upstream"
)

// OutcomeOf tells a server's trouble from a statement's, for PostgreSQL and MySQL. It also
// reads the errors of pgx without database/sql.
//
//   - Unreachable: there was no connection, the server is starting or full, or PgBouncer has no server.
//   - Failure: the connection broke, or the server is shutting down, read-only, or short of disk or memory.
//   - Busy: a PostgreSQL replica ended the query for a conflict with recovery.
//   - Canceled: a context has ended.
//   - Success: no error, or any other, such as a wrong query or a broken constraint.
func OutcomeOf(err error) upstream.Outcome {
	switch {
	case err == nil:
		return upstream.Success
	case errors.Is(err, context.Canceled):
		return upstream.Canceled
	case sqlerr.ConnectFailed(err), sqlerr.PoolerHasNoServer(err):
		return upstream.Unreachable
	case sqlerr.ReadOnly(err):
		return upstream.Failure
	}
	if state := sqlerr.State(err); state != "" {
		return postgresOutcome(state, err)
	}
	if number := sqlerr.Number(err); number != 0 {
		return mysqlOutcome(number)
	}
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case isDial(err), errors.Is(err, driver.ErrBadConn):
		return upstream.Unreachable
	case op == nil && errors.Is(err, context.DeadlineExceeded):
		return upstream.Canceled
	case op != nil, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, net.ErrClosed):
		return upstream.Failure
	}
	switch sqlerr.Innermost(err).Error() { // drivers' own words for a broken connection
	case "invalid connection", "conn closed":
		return upstream.Failure
	default:
		return upstream.Success
	}
}

func isDial(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// A serialization failure has this code, and so has a conflict with recovery.
const serializationFailure = "40001"

// endsSession reports whether PostgreSQL has closed the connection because the caller left a
// transaction idle, or open, for too long.
func endsSession(err error) bool {
	state := sqlerr.State(err)
	return state == "25P03" || state == "25P04"
}

// postgresOutcome names each code, because a class mixes the two kinds: 08P01 can be a wrong
// number of arguments, 57014 is a statement timeout, and 58P01 a missing file for COPY.
func postgresOutcome(state string, err error) upstream.Outcome {
	switch state {
	case "53300", "57P03": // too many connections, cannot connect now
		return upstream.Unreachable
	case "08000", "08003", "08006", "08007", // the connection
		"53000", "53100", "53200", // resources, disk, memory
		"57P01", "57P02", "57P04", "57P05", // shutdown, crash, database dropped, idle session ended
		"58000", "58030", "XX001", "XX002": // system, I/O, corrupt data or index
		return upstream.Failure
	case "08P01": // PgBouncer's server has died, perhaps after it had run the statement
		if sqlerr.Fatal(err) {
			return upstream.Failure
		}
	case serializationFailure, "40P01": // the second is a deadlock
		if strings.Contains(err.Error(), "conflict with recovery") {
			return upstream.Busy
		}
	}
	return upstream.Success
}

func mysqlOutcome(number int) upstream.Outcome {
	switch number {
	case 1040, 1203, 1129, 1135, 3032: // too many connections, also for the user; host blocked; no thread; offline
		return upstream.Unreachable
	case 1021, 1030, 1037, 1041, // disk, storage engine, memory
		1047, 1053, 1927, // a cluster's node is not ready, shutdown, connection killed
		1152, 1158, 1159, 1160, 1161: // the connection
		return upstream.Failure
	default:
		return upstream.Success
	}
}
