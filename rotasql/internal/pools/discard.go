// Package pools does to a *sql.DB what database/sql has no call for.
package pools

import (
	"context"
	"database/sql"
	"database/sql/driver"
)

// Discard closes a member's connection, where Close would give it back to the pool.
func Discard(conn *sql.Conn) { discardIf(conn, func(any) bool { return true }) }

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

// DiscardUnlessResettable is database/sql's rule for the connection of a transaction whose context has ended.
func DiscardUnlessResettable(conn *sql.Conn) { discardIf(conn, cannotReset) }

func cannotReset(driverConn any) bool {
	_, can := driverConn.(interface {
		driver.SessionResetter
		driver.Validator
	})
	return !can
}

// DiscardIdle makes a pool's next connection a new one, or one that has just been used.
// database/sql makes its last try on a new connection, and has no other way to ask for one.
func DiscardIdle(ctx context.Context, pool *sql.DB) {
	for left := pool.Stats().Idle; left > 0; left = min(left-1, pool.Stats().Idle) {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return
		}
		Discard(conn)
	}
}
