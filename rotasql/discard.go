package rotasql

import (
	"context"
	"database/sql"
	"database/sql/driver"
)

// discard closes a member's connection, where Close would give it back to the pool.
func discard(conn *sql.Conn) { discardIf(conn, func(any) bool { return true }) }

func discardIf(conn *sql.Conn, unwanted func(driverConn any) bool) {
	// When a transaction's context ends, database/sql may close conn on a goroutine of its own.
	// Raw panics if that happens just as it begins. The connection is then closed, as wanted.
	defer func() { _ = recover() }()
	_ = conn.Raw(func(driverConn any) error {
		if unwanted(driverConn) {
			return driver.ErrBadConn
		}
		return nil
	})
}

// cannotReset is database/sql's rule for closing the connection of a transaction whose context has ended.
func cannotReset(driverConn any) bool {
	_, can := driverConn.(interface {
		driver.SessionResetter
		driver.Validator
	})
	return !can
}

// discardIdle makes a pool's next connection a new one, or one that has just been used.
// database/sql makes its last try on a new connection, and has no other way to ask for one.
func discardIdle(ctx context.Context, pool *sql.DB) {
	for left := pool.Stats().Idle; left > 0; left = min(left-1, pool.Stats().Idle) {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return
		}
		discard(conn)
	}
}
