package rotasql

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/upstream"
)

// preparedQueries lets all sessions share a query's statements on the members. Otherwise each
// real connection would have it prepared once for each session.
type preparedQueries struct {
	mu     sync.Mutex
	byText map[string]*preparedQuery // guarded by mu
}

type preparedQuery struct {
	text      string
	users     int         // guarded by preparedQueries.mu
	preparing atomic.Bool // see prepareForLater

	mu       sync.Mutex
	byMember map[*sql.DB]memberStmt // guarded by mu
}

type memberStmt struct {
	*sql.Stmt
	node *upstream.Node[*sql.DB]
}

// use must be followed by release.
func (p *preparedQueries) use(text string) *preparedQuery {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.byText[text]
	if q == nil {
		if q = (&preparedQuery{text: text, byMember: map[*sql.DB]memberStmt{}}); p.byText == nil {
			p.byText = map[string]*preparedQuery{}
		}
		p.byText[text] = q
	}
	q.users++
	return q
}

func (p *preparedQueries) release(q *preparedQuery) {
	p.mu.Lock()
	q.users--
	last := q.users == 0
	if last {
		delete(p.byText, q.text)
	}
	p.mu.Unlock()
	if last {
		q.closeIf(func(*sql.DB, memberStmt) bool { return true })
	}
}

// closeIf does not wait: a member may hang, and database/sql can hold its pool's lock meanwhile.
func (q *preparedQuery) closeIf(unwanted func(*sql.DB, memberStmt) bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for db, s := range q.byMember {
		if unwanted(db, s) {
			delete(q.byMember, db)
			go s.Close() //nolint:errcheck // it reports only on connections, which its pool deals with
		}
	}
}

// claim returns nil if the member does not have the statement yet. A pool can pass from one node to
// the next, as with a new Instance, and its statement must then not be closed for the old node's removal.
func (q *preparedQuery) claim(l lease) *sql.Stmt {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := q.byMember[l.Value()]
	if s.Stmt != nil && s.node != l.Node() {
		q.byMember[l.Value()] = memberStmt{s.Stmt, l.Node()}
	}
	return s.Stmt
}

func (q *preparedQuery) preparedAnywhere() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.byMember) > 0
}

// prepareOn returns the statement on a leased member's pool.
func (q *preparedQuery) prepareOn(ctx context.Context, l lease) (*sql.Stmt, error) {
	db := l.Value()
	if s := q.claim(l); s != nil {
		return s, nil
	}
	// A new member has often replaced another. One that has no lease cannot be using its statement.
	q.closeIf(func(was *sql.DB, s memberStmt) bool {
		return s.node.InFlight() == 0 && (s.node.Context().Err() != nil || s.node.Value() != was)
	})
	made, err := db.PrepareContext(ctx, q.text)
	if err != nil {
		return nil, err
	}
	q.mu.Lock()
	earlier := q.byMember[db].Stmt
	if earlier == nil {
		q.byMember[db] = memberStmt{made, l.Node()}
	}
	q.mu.Unlock()
	if earlier != nil {
		return earlier, made.Close()
	}
	return made, nil
}
