package replication

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A topology decides the servers' roles from their answers. It reads no clock and takes no lock.
//
// The primary stays the primary for as long as it answers and is writable. After that, the only
// writable server takes over. But a server that has been writable beside the primary for long is a
// stray, such as a copy for tests or an old primary that has come back. It lacks the primary's
// writes, so it never takes over.
type topology struct {
	servers []*server // in the group's order
	primary *server   // the latest, even if it is down or no longer writable; nil until there is one
	samples samples
	former  []*server // those that were writable, and have lately left the list
}

const (
	// A switchover that promotes first and stops the old primary then is over within this time.
	strayAfter = 10 * time.Second
	// Of two servers that were writable together, one must be down for this long before the other is
	// taken to be alone. That outlasts a pause, and most restarts.
	goneAfter = 5 * time.Second
	// A server that is listed again within this time is taken to be as it was. Later it may have been a
	// replica meanwhile, and been promoted.
	formerFor = time.Minute
)

type server struct {
	id, instance string
	shown        string // its ID, for errors
	pool         *sql.DB

	asked      bool      // its first check is over
	up         bool      // it has answered, and has not been down since
	downSince  time.Time // zero unless it is down
	answer     Answer    // the latest
	answeredOn *sql.DB   // the pool that gave it
	err        error     // of its latest check
	has        *sample   // the newest that it has; may be nil

	// It was writable at both of these times. They are zero if its latest answer was that it is not.
	writableSince, writableAt time.Time
	stray                     bool
	leftAt                    time.Time // the list, if it has
}

func (s *server) writable() bool { return s.up && s.answer.notWritable == "" }

// answered records the answer to a question that was asked at askedAt.
func (t *topology) answered(s *server, a Answer, askedAt, now time.Time) {
	s.asked, s.up, s.downSince, s.err = true, true, time.Time{}, nil
	s.answer, s.answeredOn = a, s.pool
	switch {
	case !s.writable():
		s.writableSince, s.writableAt, s.stray = time.Time{}, time.Time{}, false
	case s.writableSince.IsZero():
		s.writableSince, s.writableAt, s.has = now, askedAt, nil
	default:
		s.writableAt = askedAt
	}
	if s == t.primary && s.writable() {
		t.samplePrimary()
		for _, other := range t.servers {
			other.stray = other.stray || other != s && !other.writableSince.IsZero() && askedAt.Sub(other.writableSince) >= strayAfter
		}
	}
	t.elect(now)
	t.compare(s)
}

// samplePrimary takes the primary's latest answer, and compares the replicas with it.
func (t *topology) samplePrimary() {
	if p := t.primary; p.answer.position != nil {
		p.has = t.samples.add(p.answer, p.writableAt)
	}
	for _, s := range t.servers {
		t.compare(s)
	}
}

func (t *topology) compare(s *server) {
	if s.up && !s.writable() {
		s.has = t.samples.newestIn(s.answer.position, s.has)
	}
}

// failed records a check with no answer. Unless the server is down, as when it is only full, the
// last answer stands.
func (t *topology) failed(s *server, err error, down bool, now time.Time) {
	if s.asked, s.err = true, err; down && s.downSince.IsZero() {
		s.up, s.downSince = false, now
	}
	t.elect(now)
}

func (t *topology) hasPrimary() bool { return t.primary != nil && t.primary.writable() }

func (t *topology) allAsked() bool {
	return !slices.ContainsFunc(t.servers, func(s *server) bool { return !s.asked })
}

func (t *topology) candidates() (all []*server) {
	for _, s := range t.servers {
		if s.writable() && !s.stray {
			all = append(all, s)
		}
	}
	return all
}

func (t *topology) elect(now time.Time) {
	if t.hasPrimary() || !t.allAsked() {
		return
	}
	all := t.candidates()
	if len(all) != 1 || slices.ContainsFunc(t.servers, func(rival *server) bool {
		return rival != all[0] && !rival.stray && rival.writableAt.After(all[0].writableSince) && now.Sub(rival.downSince) < goneAfter
	}) {
		return
	}
	if old := t.primary; old != nil && !old.writableSince.IsZero() {
		old.stray = true // if it comes back as it was
		// Out of the list it may be a replica unseen, and a switch back would then leave no primary.
		t.former = slices.DeleteFunc(t.former, func(s *server) bool { return s == old })
	}
	t.primary = all[0]
	t.samplePrimary()
}

// add lists a server. One that comes back, or only has another pool, keeps its role. It is
// as down until that pool has answered.
func (t *topology) add(s *server, now time.Time) *server {
	t.forgetFormer(now)
	if i := slices.IndexFunc(t.former, func(was *server) bool { return was.id == s.id && was.instance == s.instance }); i >= 0 {
		was := t.former[i]
		t.former = slices.Delete(t.former, i, i+1)
		was.pool, was.asked, was.err = s.pool, false, nil
		if was.downSince.IsZero() {
			was.downSince = now
		}
		s = was
	}
	t.servers = append(t.servers, s)
	return s
}

// remove keeps a primary as the latest, but down.
func (t *topology) remove(s *server, now time.Time) {
	s.up, s.leftAt = false, now
	t.servers = slices.DeleteFunc(t.servers, func(other *server) bool { return other == s })
	if t.forgetFormer(now); !s.writableSince.IsZero() {
		t.former = append(t.former, s)
	}
}

func (t *topology) forgetFormer(now time.Time) {
	t.former = slices.DeleteFunc(t.former, func(s *server) bool { return now.Sub(s.leftAt) > formerFor })
}

// refusal returns why waiting for a primary is of no use, or nil.
func (t *topology) refusal() error {
	if t.hasPrimary() || !t.allAsked() {
		return nil
	}
	if all := t.candidates(); len(all) > 1 {
		return fmt.Errorf("%q and %q are both writable, so neither gets writes", all[0].shown, all[1].shown)
	}
	if t.primary == nil && slices.ContainsFunc(t.servers, func(s *server) bool { return errors.As(s.err, new(refused)) }) {
		return t.whyNoPrimary() // most likely a wrong password or a missing grant
	}
	return nil
}

// refused is the error of a server that works, and will not answer our question.
type refused struct{ error }

func (r refused) Unwrap() error { return r.error }

func (t *topology) whyNoPrimary() error {
	var reasons []error
	for _, s := range t.servers {
		var why error
		switch {
		case !s.asked:
			why = errors.New("it has not answered yet")
		case s.err != nil:
			why = s.err
		case !s.writable():
			why = errors.New(s.answer.notWritable)
		case s.stray:
			why = errStray
		case !t.allAsked():
			why = errors.New("it is writable, but so may be a server that has not answered yet")
		default:
			why = errors.New("another server was writable with it a moment ago")
		}
		reasons = append(reasons, fmt.Errorf("%q: %w", s.shown, why))
	}
	if reasons == nil {
		return errors.New("no server is listed")
	}
	return errors.Join(reasons...)
}

var errStray = errors.New("it has been writable beside the primary, and may lack its writes; to accept it, give it a new Instance")

// report returns what the status page shows of a server. lag is negative if it is unknown.
func (t *topology) report(s *server, now time.Time) (role string, lag time.Duration, problem error) {
	switch problem = s.err; {
	case !s.up:
		return "unknown", -1, problem
	case problem == nil && s.stray:
		problem = errStray
	case problem == nil:
		problem = s.answer.noPosition
	}
	switch {
	case s.writable() && s == t.primary:
		return "primary", 0, problem
	case s.writable():
		return "second-primary", -1, problem
	case s.has == nil:
		return "replica", -1, problem
	case t.hasPrimary() && t.primary.err == nil && t.primary.has != nil:
		return "replica", max(t.primary.has.at.Sub(s.has.at), 0), problem
	default:
		return "replica", now.Sub(s.has.at), problem
	}
}
