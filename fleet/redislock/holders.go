package redislock

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Holder is one owner of a lock, as Redis sees it.
type Holder struct {
	Owner  string        // "uuid:number", after "LABEL/" if its locker has a Config.Label
	Count  int           // its entries
	Left   time.Duration // until its lease ends, unless it is renewed; negative if it never does
	Reader bool          // it has the shared side of a read-write lock
}

// readLock returns the milliseconds left, and then the fields and values of the lock.
var readLock = redis.NewScript(`
local reply = redis.call('hgetall', KEYS[1])
table.insert(reply, 1, string.format('%.0f', redis.call('pttl', KEYS[1])))
return reply`)

// Holders returns who holds a lock of any kind, sorted by owner. It includes Redisson's
// holders. For a quorum it gives those that a majority of the servers have.
//
// The answer may be out of date at once. Use it for logs and tools, never to decide
// whether work is safe.
func (l *Locker) Holders(ctx context.Context, name string) ([]Holder, error) {
	if err := checkNames([]string{name}); err != nil {
		return nil, err
	}
	if !l.enter() {
		return nil, ErrClosed
	}
	defer l.busy.Done()
	type result struct {
		holders []Holder
		err     error
	}
	results := make(chan result, len(l.servers))
	for _, s := range l.servers {
		l.busy.Go(func() {
			holders, err := s.holders(ctx, l.cfg.Prefix+name)
			results <- result{holders, err}
		})
	}
	seen := map[string][]Holder{} // by owner, one from each server that has it
	var failures []error
	for pending := len(l.servers) - 1; pending >= 0; pending-- {
		select {
		case r := <-results:
			if r.err != nil {
				failures = append(failures, r.err)
			}
			for _, h := range r.holders {
				seen[h.Owner] = append(seen[h.Owner], h)
			}
		case <-ctx.Done():
			return nil, fmt.Errorf("redislock: asking who holds %q: %w", name, ctx.Err())
		}
		if holders, certain := onMajority(seen, len(l.servers), pending+len(failures)); certain {
			return holders, nil
		}
	}
	return nil, fmt.Errorf("redislock: asking who holds %q: %w", name, errors.Join(failures...))
}

// onMajority is not certain while the servers that have not answered could make a difference.
func onMajority(seen map[string][]Holder, servers, unanswered int) (holders []Holder, certain bool) {
	majority := servers/2 + 1
	for _, owner := range slices.Sorted(maps.Keys(seen)) {
		if copies := seen[owner]; len(copies) >= majority {
			holders = append(holders, copies[0])
		} else if len(copies)+unanswered >= majority {
			return nil, false
		}
	}
	return holders, unanswered < majority
}

// holders reads one key at a time, so that it also works while a slot migrates.
func (s *server) holders(ctx context.Context, key string) (holders []Holder, err error) {
	done, err := s.awaitTurn(ctx, limitKey{step: inspecting})
	if err != nil {
		return nil, err
	}
	defer done()
	reply, err := readLock.Run(ctx, s.client, []string{key}).StringSlice()
	if err != nil {
		return nil, err
	}
	millis, _ := strconv.ParseInt(reply[0], 10, 64) // the script has formatted it
	readWrite := slices.Contains(reply, "mode")
	for field := range slices.Chunk(reply[1:], 2) {
		if field[0] == "mode" {
			continue
		}
		owner, writer := strings.CutSuffix(field[0], write.suffix)
		h := Holder{Owner: owner, Left: time.Duration(millis) * time.Millisecond, Reader: readWrite && !writer}
		if h.Count, err = strconv.Atoi(field[1]); err != nil {
			return nil, fmt.Errorf("the key is not a lock: %w", err)
		}
		if h.Reader {
			if h.Left, err = s.client.PTTL(ctx, markerKey(tagOf(key), owner, 1)).Result(); err != nil {
				return nil, err
			}
		}
		if !h.Reader || h.Left > 0 {
			holders = append(holders, h)
		}
	}
	return holders, nil
}
