// A holder that outlives its lease is stopped by the resource, not by the lock.
//
// Usage: fencing REDIS_ADDRESS
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rota/rota/fleet/examples/fencing/counter"
	"github.com/rota/rota/fleet/redislock"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: fencing REDIS_ADDRESS")
	}
	if err := run(context.Background(), os.Args[1], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, address string, out io.Writer) error {
	client := redis.NewClient(&redis.Options{Addr: address})
	defer client.Close()
	// A lease that is never renewed stands in for a process that is paused.
	locker, err := redislock.New(client, redislock.Config{Lease: time.Second, FixedLease: true})
	if err != nil {
		return err
	}
	defer locker.Close()

	sleeper, err := locker.Lock(ctx, "fencing-example")
	if err != nil {
		return err
	}
	heir, err := locker.Lock(ctx, "fencing-example")
	if err != nil {
		return err
	}
	var resource counter.Counter
	fmt.Fprintln(out, "the heir writes:", resource.Write(heir.Token(), 2))
	fmt.Fprintln(out, "the sleeper writes:", resource.Write(sleeper.Token(), 1))
	fmt.Fprintln(out, "the sleeper unlocks:", sleeper.Unlock(ctx))
	return heir.Unlock(ctx)
}
