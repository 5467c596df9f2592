// Package replication finds out which of some SQL servers is the primary, and how fresh each replica is.
//
// It asks the primary for its position at intervals, and notes the time before each question. A
// replica that has replayed such a sample has every write that was committed before that time.
package replication

import (
	"context"
	"database/sql"
)

// A Dialect asks one server about itself. last is its previous answer, or zero.
type Dialect func(ctx context.Context, conn *sql.Conn, last Answer) (Answer, error)

// An Answer is what a server says about itself.
type Answer struct {
	// identity is the same through any pool that reaches the server. It may change at a restart.
	identity string

	// notWritable says why it cannot be the primary, or is "".
	notWritable string

	// position is what it has committed or replayed. If that is nil, noPosition says why.
	position   position
	noPosition error
	// commits changes whenever a primary has committed something. Its position may change more often.
	commits string
}

// A position is a point in a history of writes.
type position interface {
	// includes is false if it cannot tell, as for a point in another history.
	includes(position) bool
}
