package bench

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/rota/rota/fleet/redislock"
	"github.com/rota/rota/internal/testrig/testserver"
)

// A lock takes one lock, and returns the function that frees it.
type lock func() (unlock func() error, err error)

type redisBench struct {
	*testing.B
	address string
}

func (b redisBench) client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: b.address})
	b.Cleanup(func() { _ = client.Close() })
	return client
}

func (b redisBench) redsync(options ...redsync.Option) lock {
	sync := redsync.New(goredis.NewPool(b.client()))
	return func() (func() error, error) {
		mutex := sync.NewMutex("theirs", options...)
		return func() error { _, err := mutex.Unlock(); return err }, mutex.Lock()
	}
}

func (b redisBench) locker(cfg redislock.Config) *redislock.Locker {
	locker, err := redislock.New(b.client(), cfg)
	must(b.B, err)
	b.Cleanup(func() { _ = locker.Close() })
	return locker
}

func ours(ctx context.Context, locker *redislock.Locker, name string) lock {
	return func() (func() error, error) {
		hold, err := locker.Lock(ctx, name)
		return func() error { return hold.Unlock(ctx) }, err
	}
}

// BenchmarkLock is an uncontended lock and unlock.
func BenchmarkLock(b *testing.B) {
	r, ctx := redisBench{b, testserver.Redis(b).Addr}, context.Background()
	run := func(impl string, lock lock) {
		b.Run("impl="+impl, func(b *testing.B) {
			for b.Loop() {
				unlock, err := lock()
				must(b, err)
				must(b, unlock())
			}
		})
	}
	reentry := func(name string, local bool) lock {
		locker := r.locker(redislock.Config{LocalReentry: local})
		outer, err := locker.Lock(ctx, name)
		must(b, err)
		return ours(redislock.WithHold(ctx, outer), locker, name)
	}
	run("peer:redsync", r.redsync())
	run("Lock", ours(ctx, r.locker(redislock.Config{}), "plain"))
	run("Lock,-with-a-context-that-can-end", ours(b.Context(), r.locker(redislock.Config{}), "cancellable"))
	run("Fair-Lock", ours(ctx, r.locker(redislock.Config{}).Fair(), "fair"))
	run("reentry-counted-in-Redis", reentry("remote", false))
	run("reentry-counted-locally", reentry("local", true))
	client := r.client()
	run("floor:two-round-trips", func() (func() error, error) {
		return func() error { return client.Ping(ctx).Err() }, client.Ping(ctx).Err()
	})
}

// BenchmarkHandoff is the time from a holder's call of unlock to a waiter's grant.
func BenchmarkHandoff(b *testing.B) {
	r, ctx := redisBench{b, testserver.Redis(b).Addr}, context.Background()
	run := func(impl string, holder, waiter lock) {
		b.Run("impl="+impl, func(b *testing.B) {
			var total time.Duration
			const each = 10
			for range b.N * each {
				unlock, err := holder()
				must(b, err)
				released := make(chan time.Time, 1)
				time.AfterFunc(20*time.Millisecond+rand.N(5*time.Millisecond), func() {
					released <- time.Now()
					_ = unlock() // if it fails, so does the waiter
				})
				unlockAgain, err := waiter()
				must(b, err)
				total += time.Since(<-released)
				must(b, unlockAgain())
			}
			b.ReportMetric(float64(total)/float64(b.N*each), "ns/op")
		})
	}
	run("peer:redsync", r.redsync(), r.redsync())
	run("peer:redsync-polling-every-5-ms", r.redsync(), r.redsync(redsync.WithRetryDelay(5*time.Millisecond)))
	run("Lock", ours(ctx, r.locker(redislock.Config{}), "L"), ours(ctx, r.locker(redislock.Config{}), "L"))
}
