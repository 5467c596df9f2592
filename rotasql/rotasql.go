// Package rotasql spreads SQL statements over a group of *sql.DB pools, such as a
// database's replicas. The result is a *sql.DB too, so sqlx, GORM and the like can use it.
// It imports no driver.
package rotasql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// Config sets up [OpenDB]. With the zero Config, a statement runs no more often than on a
// member itself, and one that may have arrived never goes to another member.
type Config struct {
	// ReadOnly says that no statement changes anything. One that may have arrived can then
	// run again on another member, if it is outside a transaction and has returned no row.
	ReadOnly bool

	// Outcome judges the error of a statement. Nil means [OutcomeOf].
	Outcome func(error) upstream.Outcome

	// Key gives a statement's affinity key, for a policy that uses keys. Nil means none.
	Key func(context.Context) rota.Key
}

// OpenDB returns a database in which each statement chooses a member of g. A statement that
// was never sent goes to another member. If none works, the error is the last driver's own.
//
// A transaction keeps one connection to one member, and so do open rows, and a *sql.Conn
// from its first statement on. They count as that member's load until they end, and their
// later statements are never moved. An idle connection is no load. If Raw returns
// [driver.ErrBadConn], the member's connection is closed.
//
// When statements wait on a member that answers nothing, it is pinged on another connection.
// If it answers, they are only slow. Otherwise the group finds it to hang, and those
// statements end with their contexts. Give each member room for that ping, with a
// SetMaxOpenConns above the group's MaxInFlight or with none.
//
// Set limits on connections on the members: those of the returned database are not real.
// Raise their SetMaxIdleConns from the default of 2, or they redial under load.
// Its Driver, and the Raw of its connections, are not the members' either. Closing it leaves
// g and the members open.
func OpenDB(g *upstream.Group[*sql.DB], cfg Config) *sql.DB {
	if cfg.Outcome == nil {
		cfg.Outcome = OutcomeOf
	}
	c := &connector{group: g, cfg: cfg}
	c.pingers.start(g)
	db := sql.OpenDB(c)
	db.SetMaxIdleConns(maxIdleSessions)
	return db
}

// An idle session takes some hundred bytes, and keeping it keeps its prepared statements.
const maxIdleSessions = 1024

type lease = upstream.Lease[*sql.DB]

// A connector has what the sessions of one database share.
type connector struct {
	group    *upstream.Group[*sql.DB]
	cfg      Config
	pingers  pingers
	prepared preparedQueries
}

func (c *connector) Connect(context.Context) (driver.Conn, error) { return &session{connector: c}, nil }

func (c *connector) Driver() driver.Driver { return c }

// Open implements [driver.Driver].
func (*connector) Open(string) (driver.Conn, error) {
	return nil, errors.New("rotasql: the driver cannot open a database by name; use OpenDB")
}

// Close is called by the database's own Close.
func (c *connector) Close() error {
	c.pingers.stop()
	return nil
}
