package rediscursor_test

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/rota/rota/fleet/rediscursor"
)

func ExampleCursor() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()
	cursor, _ := rediscursor.New(client, "renderers", []string{"a", "b"}, rediscursor.Config{
		OnChange: func(cause error) { fmt.Println("rotating alone because of", cause) },
	})
	defer cursor.Close()
	fmt.Println(cursor.Next(context.Background()))
}
