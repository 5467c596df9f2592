package rotasql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
)

// Raw is [sql.Conn.Raw] for the member's own driver connection, as for pgx's CopyFrom. If conn has
// run nothing yet, Raw chooses its member. f runs at most once. On a connection that is not from
// this package, Raw is conn.Raw.
func Raw(conn *sql.Conn, f func(driverConn any) error) error {
	return conn.Raw(func(driverConn any) error {
		if s, ours := driverConn.(*session); ours {
			return s.raw(f)
		}
		return f(driverConn)
	})
}

func (s *session) raw(f func(driverConn any) error) error {
	ctx := s.takenWith
	if ctx == nil {
		ctx = context.Background()
	} else if ctx.Err() != nil { // it was only for taking the connection
		ctx = context.WithoutCancel(ctx)
	}
	if s.held = true; s.bound == nil {
		if err := s.do(ctx, operation{harmless: true, run: func(context.Context, *binding) error { return nil }}); err != nil {
			return err
		}
	}
	return s.do(ctx, operation{run: func(_ context.Context, b *binding) error {
		err := b.conn.Raw(f)
		b.spoiled = b.spoiled || errors.Is(err, driver.ErrBadConn) // the caller discards it, which blames nobody
		return err
	}})
}
