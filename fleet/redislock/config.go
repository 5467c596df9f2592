package redislock

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Config sets up a [Locker].
type Config struct {
	// Lease is how long a lock outlives a holder that has died. It is renewed every
	// third of that. A hold that cannot be renewed ends with a tenth to spare.
	// 0 means 30 s.
	Lease time.Duration

	// FixedLease turns renewal off.
	FixedLease bool

	// LocalReentry counts reentries in this process, with no round trip. Redis then
	// always shows a count of 1, and a reentry cannot find that the key has gone.
	LocalReentry bool

	// Replicas is how many must confirm each grant and renewal, within a second.
	Replicas int

	// Concurrency is how many acquires may be in progress on one server, and as many
	// renewals and releases. Each takes a connection. 0 means 3.
	Concurrency int

	// Prefix is put before every lock's name, to keep programs on one Redis apart.
	Prefix string

	// Label says who this locker is in [Locker.Holders], such as a host's name. It is
	// at most 64 bytes of printable text.
	Label string

	// TokenLife is how long Redis keeps a name's token counter after its last grant.
	// 0 means for ever once a holder has called [Hold.Token], and otherwise at most an
	// hour. A negative value keeps every counter for ever.
	//
	// A positive value saves a key for each name. Later tokens come from the server's
	// clock, so they rise unless that steps back by more than this. But Redisson's fenced
	// lock starts again from 1.
	TokenLife time.Duration
}

// resolve fills in the defaults and checks the result.
func (c Config) resolve() (Config, error) {
	c.Lease, c.Concurrency = cmp.Or(c.Lease, 30*time.Second), cmp.Or(c.Concurrency, 3)
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	switch {
	case c.Lease < 10*time.Millisecond:
		return c, fmt.Errorf("redislock: Lease is %v, must be 0 or at least 10ms", c.Lease)
	case c.Replicas < 0 || c.Concurrency < 0:
		return c, fmt.Errorf("redislock: Replicas is %d and Concurrency is %d, and neither may be negative", c.Replicas, c.Concurrency)
	case c.TokenLife > 0 && c.TokenLife < time.Second:
		return c, fmt.Errorf("redislock: TokenLife is %v, must be at least 1s, or 0 or negative", c.TokenLife)
	case len(c.Prefix) > longestName:
		return c, fmt.Errorf("redislock: Prefix has %d bytes, must have at most %d", len(c.Prefix), longestName)
	case len(c.Label) > 64 || !utf8.ValidString(c.Label) || strings.ContainsFunc(c.Label, unprintable):
		return c, fmt.Errorf("redislock: Label is %.80q, must be at most 64 bytes of printable text", c.Label)
	}
	return c, nil
}

// tokenMillis is the life that a grant gives a counter. For the scripts, 0 means for ever.
func (c *Config) tokenMillis() int64 { return max(cmp.Or(c.TokenLife, time.Hour).Milliseconds(), 0) }
