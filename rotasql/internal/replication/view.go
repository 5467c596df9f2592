package replication

import (
	"context"
	"database/sql"
	"time"
)

// A View is the servers' roles at one moment. It never changes.
type View struct {
	// Primary is the latest, or nil. While it is writable and answers, Term lasts.
	Primary *sql.DB
	Term    context.Context
	// Identity is that of the Primary. It stays when only the pool is replaced, as for a new password.
	Identity string
	// Unreplaced lasts until another server is the Primary, also while this one is down.
	Unreplaced context.Context

	// While Term has ended, Why says why. If Hopeless, a person must act.
	Why      error
	Hopeless bool

	// Changed is closed when there is a newer View.
	Changed chan struct{}

	identityFrom              *sql.DB // the pool that gave Identity
	endTerm, replace          context.CancelFunc
	instances                 map[*sql.DB]string // of the listed servers
	replicas                  map[*sql.DB]replica
	freshest, freshestHealthy optionalTime
}

type replica struct {
	freshAsOf time.Time // zero if unknown
	term      context.Context
	end       context.CancelFunc
}

// An optionalTime is the latest of some times, which may be zero, or none.
type optionalTime struct {
	time.Time
	some bool
}

func (o *optionalTime) raise(t time.Time) {
	if !o.reaches(t) {
		*o = optionalTime{t, true}
	}
}

func (o optionalTime) reaches(t time.Time) bool { return o.some && !o.Before(t) }

// Knows reports whether what the view says of a pool is about this instance of its server.
func (v *View) Knows(pool *sql.DB, instance string) bool { return v.instances[pool] == instance }

// Writes reports whether a server takes writes.
func (v *View) Writes(pool *sql.DB) bool { return pool == v.Primary && v.Term.Err() == nil }

// Fresh reports whether a server is a replica that has every write committed before t.
func (v *View) Fresh(pool *sql.DB, t time.Time) bool {
	r, ok := v.replicas[pool]
	return ok && !r.freshAsOf.Before(t)
}

// ReplicaTerm lasts while a server that is Fresh answers as a replica.
func (v *View) ReplicaTerm(pool *sql.DB) context.Context { return v.replicas[pool].term }

// AnyFresh reports whether some server is Fresh.
func (v *View) AnyFresh(t time.Time) bool { return v.freshest.reaches(t) }

// AnyFreshAndHealthy is AnyFresh for the servers that their group finds healthy.
func (v *View) AnyFreshAndHealthy(t time.Time) bool { return v.freshestHealthy.reaches(t) }

// Ended returns a term that is over.
func Ended() context.Context {
	ended, end := context.WithCancel(context.Background())
	end()
	return ended
}
