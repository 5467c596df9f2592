package upstream

import (
	"context"
	"time"

	"github.com/rota/rota"
)

// Config sets up a [Group]. The zero Config is a good production setting.
type Config[T any] struct {
	Policy Policy // "" means Weighted

	// NewPicker makes your own picker, in place of Policy. It is called whenever a
	// priority or a zone comes into use, and should return a new picker each time. The
	// picker is given the fit members, sorted by ID. It makes only first choices: retries,
	// hedges and the overflow of a full member are placed by the group.
	NewPicker func() rota.Picker[*Node[T]]

	// MaxInFlight is the most leases open on one member, unless it has its own. 0 is no limit.
	MaxInFlight int

	// MaxQueue is the most callers that may wait for a member with room. Any more
	// get ErrFull at once, or take the place of one with a lower Criticality, or of one from
	// a longer line for other members. 0 is no limit.
	MaxQueue int

	// Shed refuses some new work with [ErrShed] while the members are overloaded, so that
	// the rest is answered in time. It needs no limit to be set, and learns from attempts that are
	// lost to a timeout or a caller's leaving. [Rules.Criticality] says what to refuse first. Leave it
	// off where work rightly takes about as long as callers wait: that looks like an overload.
	Shed bool

	// MaxAttempts is the most attempts at one piece of work. 0 means 3.
	// Unreachable attempts do not count; see [Lease.Retry] for their limits.
	MaxAttempts int

	// RetryFor is how long work that has reached no member keeps trying, so that it can outlast
	// a restart of the only one. It applies when every member is unreachable, and when there is
	// none to try. However much work waits, it tries each member at most ten times a second.
	// 0 means that such work fails at once.
	RetryFor time.Duration

	Budget   Budget
	Hedge    Hedge
	Ejection Ejection
	Check    Check[T]

	// Zone is the caller's own. Work then stays in that zone as far as its members can
	// carry it, assuming that every zone has equally busy callers. "" ignores zones,
	// and so does a list in which a member has none.
	Zone string

	// SlowStart is how long a member that is added, or comes back, takes to go
	// from a tenth of its weight to all of it. 0 means no time.
	SlowStart time.Duration

	// DrainKeepsSessions is how long a member that begins to drain still serves the
	// sessions that it has; see [Group.AcquireSession]. It stops sooner if the member
	// is unfit or fails. 0 means that each session moves at its next request.
	DrainKeepsSessions time.Duration

	// LoadBound, for Consistent and Rendezvous, keeps each member's leases within this
	// multiple of its share, such as 1.25, by sending a hot key's overflow
	// elsewhere. 0 is no bound.
	LoadBound float64

	// OnEvent is called for each change of a member's state, in order, on a
	// goroutine of the group. It may call any method, even Close. See [LogEvents].
	OnEvent func(Event)
}

// Budget limits retries across a [Group], so that they cannot multiply the load
// on members that are failing from overload. Over any ten seconds it allows the
// sum of its two parts.
type Budget struct {
	Ratio     float64 // of first attempts; 0 means 0.2
	PerSecond float64 // 0 means 10
}

// Hedge sends slow work to a second member while the first still has it, which cuts
// the tail latency. The first success wins. A hedge counts toward MaxAttempts.
type Hedge struct {
	// Ratio is the most extra attempts, as a share of the first attempts of the last
	// ten seconds, such as 0.05. 0 turns hedging off.
	Ratio float64

	// Delay is how long the first attempt runs alone. 0 follows the measured latency,
	// so that about four fifths of Ratio are used.
	Delay time.Duration
}

// Ejection takes a member out of rotation because of how its attempts end. By
// default a member is compared with its peers, so that overload and a client's bad
// requests do not count against it.
type Ejection struct {
	Disabled bool

	// Failures and FailureRate are fixed limits. They judge a member alone, and so
	// may eject healthy members under overload, though never more than half of
	// all. Busy counts toward neither. Leave them at 0 to compare with the peers.
	Failures    int     // in a row
	FailureRate float64 // over 30 s, once it is clearly not chance

	// Silence is the least time that a member may leave several attempts
	// unanswered while its peers answer later ones. The time is longer if
	// answers are usually slow. 0 means 200 ms.
	Silence time.Duration

	// An ejection lasts Base, and twice as long each time it is repeated, up to
	// Max, minus a random 0 to 20%. 0 means 5 s and 300 s. It ends sooner when
	// the members in rotation fail, or when an outage ends.
	Base, Max time.Duration
}

// Check takes a member out of rotation by asking it at intervals. A new member
// is asked at once, and is taken to be up until its checks fail, unless they are Required.
type Check[T any] struct {
	// Probe reports whether a member is well, and must return when its context
	// ends. Nil turns checks off.
	Probe func(ctx context.Context, value T) error

	Interval    time.Duration // varied by up to a tenth; 0 means 2 s
	Timeout     time.Duration // for one probe; 0 means Interval
	Fall, Rise  int           // results in a row to go down and up; 0 means 3 and 2
	Concurrency int           // probes at once; 0 means 32

	// Required is for a check that rules a member out, such as "has loaded its data". A member
	// then gets no work before its first pass, and none while it is down. If no member is
	// up, Acquire waits for first checks that are pending, and otherwise fails with the
	// last check's cause. A backup that passes first gets work meanwhile. A result belongs
	// to the ID, so give a new server a new ID.
	Required bool
}
