package redisstore_test

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/rota/rota/fleet/redisstore"
	"github.com/rota/rota/snowflake"
)

// The server needs "appendonly yes" and "appendfsync always".
func ExampleStore() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379", ContextTimeoutEnabled: true})
	defer client.Close()
	ids, err := snowflake.Open(context.Background(), redisstore.New(client), snowflake.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer ids.Close()
	fmt.Println(ids.Next())
}
