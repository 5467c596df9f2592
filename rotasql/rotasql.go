// Package rotasql spreads SQL statements over several *sql.DB pools. The result is a *sql.DB too,
// so sqlx, GORM and the like can use it. [OpenCluster] is for a primary with its replicas, and
// [OpenDB] for servers that are all alike. It imports no driver.
package rotasql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/protocol/pernode"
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
// When statements wait on a member that answers nothing, it is pinged on another connection, with
// the values of a statement's context. If it answers, they are only slow. Otherwise the group finds
// it to hang. Statements that may run again then move, and the others end with their contexts. Both
// need a driver that ends a statement with its context, which lib/pq does not. Give each member room
// for that ping, with a SetMaxOpenConns above the group's MaxInFlight or with none. While a pool is
// too full for it, only the statements that wait for a connection move.
//
// Set limits on connections on the members: those of the returned database are not real.
// Raise their SetMaxIdleConns from the default of 2, or they redial under load.
// Its Driver, and the Raw of its connections, are not the members' either: see [Raw]. Closing it
// leaves g and the members open.
func OpenDB(g *upstream.Group[*sql.DB], cfg Config) *sql.DB { return open(g, cfg, nil) }

func open(g *upstream.Group[*sql.DB], cfg Config, rs *roles) *sql.DB {
	if cfg.Outcome == nil {
		cfg.Outcome = OutcomeOf
	}
	c := &connector{group: g, cfg: cfg, roles: rs}
	c.background.start()
	c.members.Open = c.newMember
	c.members.Close = func(*member) {}
	db := sql.OpenDB(c)
	db.SetMaxIdleConns(maxIdleSessions)
	return db
}

// An idle session takes some hundred bytes, and keeping it keeps its prepared statements.
const maxIdleSessions = 1024

type lease = upstream.Lease[*sql.DB]

// A connector has what the sessions of one database share.
type connector struct {
	group      *upstream.Group[*sql.DB]
	cfg        Config
	roles      *roles // nil unless it is a cluster
	members    pernode.Map[*sql.DB, *member]
	background background
	prepared   preparedQueries
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	return &session{connector: c, takenWith: ctx}, nil
}

func (c *connector) Driver() driver.Driver { return c }

// Open implements [driver.Driver].
func (*connector) Open(string) (driver.Conn, error) {
	return nil, errors.New("rotasql: the driver cannot open a database by name; use OpenDB")
}

// Close is called by the database's own Close.
func (c *connector) Close() error {
	c.background.stop()
	return nil
}

// background owns a database's goroutines.
type background struct {
	ctx    context.Context // ends with the database
	cancel context.CancelFunc

	mu      sync.Mutex // orders running.Go with stop
	running sync.WaitGroup
}

func (b *background) start() { b.ctx, b.cancel = context.WithCancel(context.Background()) }

// run reports whether it has started f. It does not once the database is closed.
func (b *background) run(f func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		return false
	}
	b.running.Go(f)
	return true
}

func (b *background) stop() {
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.running.Wait()
}
