package rotasql

import (
	"context"
	"database/sql"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/rotasql/internal/pools"
	"github.com/rota/rota/upstream"
)

// A member is what a database keeps for one pool.
//
// A query may rightly take any time, so its wait alone cannot show that a server hangs. A member
// that has gone quiet is pinged, and an answer clears it of suspicion. A goroutine watches for that,
// for as long as the member gets statements.
type member struct {
	*connector
	node  *upstream.Node[*sql.DB]
	calls pools.Calls
	turns pools.Turns

	waiting atomic.Bool // a statement has been sent since the last answer
	heard   atomic.Bool // there has been an answer since the watch last looked
	watched atomic.Bool
	// noRoomForPing says that the latest ping found the pool full. It ends if that ping is sent after all, and
	// has no answer in the time that any other ping gets.
	noRoomForPing atomic.Bool
	// values is the context of a recent statement, since a connector may need its credentials.
	// The watch clears hasValues to ask for a newer one.
	values    atomic.Pointer[context.Context]
	hasValues atomic.Bool
}

const (
	// A ping begins after one to two of these with no answer. That leaves it over half of
	// the 200 ms that the group allows by default, also to open a connection.
	pingInterval = 40 * time.Millisecond
	callTimeout  = 2 * time.Second
)

func (c *connector) newMember(n *upstream.Node[*sql.DB]) *member {
	return &member{connector: c, node: n}
}

// set spares the other cores a write that changes nothing.
func set(flag *atomic.Bool, value bool) {
	if flag.Load() != value {
		flag.Store(value)
	}
}

func (m *member) answered() {
	set(&m.waiting, false)
	set(&m.heard, true)
}

func (m *member) sent(ctx context.Context) {
	if !m.hasValues.Load() {
		m.values.Store(new(context.WithoutCancel(ctx)))
		m.hasValues.Store(true)
	}
	if set(&m.waiting, true); !m.watched.Load() && !m.watched.Swap(true) {
		m.background.run(m.watch)
	}
}

func (m *member) watch() {
	for pause.For(m.background.ctx, pingInterval) && m.node.Context().Err() == nil {
		switch m.hasValues.Store(false); {
		case m.heard.Swap(false):
		case m.waiting.Swap(false):
			m.call(*m.values.Load(), m.ping)
		default:
			// A statement that is sent just now either starts another watch or is seen here.
			if m.watched.Store(false); !m.waiting.Load() || m.watched.Swap(true) {
				return
			}
		}
	}
}

func (m *member) ping(ctx context.Context) {
	pool := m.node.Value()
	m.noRoomForPing.Store(pools.Full(pool))
	ping := pool.PingContext // which replaces a stale connection
	if m.noRoomForPing.Load() {
		conn, err := pool.Conn(ctx)
		if err != nil {
			set(&m.waiting, true) // the watch tries again
			return
		}
		defer conn.Close()
		defer time.AfterFunc(rescueDelay, func() { m.noRoomForPing.Store(false) }).Stop()
		ping = conn.PingContext
	}
	if ping(ctx) == nil {
		m.group.ReportAlive(m.node.ID())
	}
}

// call makes one of rota's own calls. It ends with the database, even if the driver does not end it.
func (m *member) call(values context.Context, f func(context.Context)) {
	ctx, cancel := context.WithTimeout(values, callTimeout)
	defer cancel()
	defer context.AfterFunc(m.background.ctx, cancel)()
	m.calls.Run(ctx, func() { f(ctx) })
}
