package redislock_test

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rota/rota/fleet/redislock"
)

func ExampleLocker() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()
	locker, _ := redislock.New(client, redislock.Config{})
	defer locker.Close()

	ctx := context.Background()
	hold, err := locker.Lock(ctx, "refresh-token")
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("working until", hold.Context(), "ends, with token", hold.Token())
	if err := hold.Unlock(ctx); err != nil {
		fmt.Println(err)
	}
}

func ExamplePending() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()
	locker, _ := redislock.New(client, redislock.Config{})
	defer locker.Close()

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel() // gives the lock up, unless Result has handed it over
	pending := locker.LockAsync(ctx, "drain")
	select {
	case <-pending.Done():
		if hold, err := pending.Result(); err == nil {
			fmt.Println(hold.Unlock(ctx))
		}
	case <-time.After(time.Second):
		fmt.Println("somebody else is draining")
	}
}
