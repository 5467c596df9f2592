package redislock

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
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

//go:embed lua/holders.lua
var holdersLua string

var holdersScript = redis.NewScript(holdersLua)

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

func (s *server) holders(ctx context.Context, key string) ([]Holder, error) {
	text, err := holdersScript.Run(ctx, s.client, []string{key}, tagOf(key)).Text()
	if err != nil {
		return nil, err
	}
	var holders []Holder
	if err := json.Unmarshal([]byte(text), &holders); err != nil {
		return nil, err
	}
	for i, h := range holders {
		holders[i].Owner, holders[i].Left = strings.TrimSuffix(h.Owner, write.suffix), h.Left*time.Millisecond
	}
	return holders, nil
}
