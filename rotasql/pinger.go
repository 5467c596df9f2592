package rotasql

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/internal/protocol/pernode"
	"github.com/rota/rota/upstream"
)

// A query may rightly take any time, so its wait alone cannot show that a server hangs. A
// member that has gone quiet is pinged, and an answer clears it of suspicion.

const (
	// A ping begins after one to two of these with no answer. That leaves it over half of
	// the 200 ms that the group allows by default, also to open a connection.
	pingInterval = 40 * time.Millisecond
	pingTimeout  = 2 * time.Second
)

// pingers has a pinger for each member.
type pingers struct {
	group  *upstream.Group[*sql.DB]
	byNode pernode.Map[*sql.DB, *pinger]
	ctx    context.Context // ends with the database
	cancel context.CancelFunc

	mu       sync.Mutex // orders watching.Go with stop
	watching sync.WaitGroup
}

func (ps *pingers) start(g *upstream.Group[*sql.DB]) {
	ps.group = g
	ps.ctx, ps.cancel = context.WithCancel(context.Background())
	ps.byNode.Open = func(n *upstream.Node[*sql.DB]) *pinger { return &pinger{all: ps, node: n} }
	ps.byNode.Close = func(*pinger) {}
}

func (ps *pingers) of(n *upstream.Node[*sql.DB]) *pinger { return ps.byNode.Get(n) }

func (ps *pingers) stop() {
	ps.mu.Lock()
	ps.cancel()
	ps.mu.Unlock()
	ps.watching.Wait()
}

// A pinger watches one member, with a goroutine for as long as the member gets statements.
type pinger struct {
	all  *pingers
	node *upstream.Node[*sql.DB]

	waiting atomic.Bool // a statement has been sent since the last answer
	heard   atomic.Bool // there has been an answer since the watch last looked
	watched atomic.Bool
}

// set spares the other cores a write that changes nothing.
func set(flag *atomic.Bool, value bool) {
	if flag.Load() != value {
		flag.Store(value)
	}
}

func (p *pinger) answered() {
	set(&p.waiting, false)
	set(&p.heard, true)
}

func (p *pinger) sent() {
	if set(&p.waiting, true); p.watched.Load() || p.watched.Swap(true) {
		return
	}
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	if p.all.ctx.Err() == nil {
		p.all.watching.Go(p.watch)
	}
}

func (p *pinger) watch() {
	for pause.For(p.all.ctx, pingInterval) && p.node.Context().Err() == nil {
		switch {
		case p.heard.Swap(false):
		case p.waiting.Swap(false):
			p.ping()
		default:
			// A statement that is sent just now either starts another watch or is seen here.
			if p.watched.Store(false); !p.waiting.Load() || p.watched.Swap(true) {
				return
			}
		}
	}
}

func (p *pinger) ping() {
	ctx, cancel := context.WithTimeout(p.all.ctx, pingTimeout)
	defer cancel()
	if p.node.Value().PingContext(ctx) == nil {
		p.all.group.ReportAlive(p.node.ID())
	}
}
