package connpool_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rota/rota"
	"github.com/rota/rota/connpool"
	"github.com/rota/rota/upstream"
)

func ExamplePool() {
	type session struct{ server string }
	pool, err := connpool.New([]upstream.Member[string]{{ID: "a", Value: "10.0.0.1:11211"}}, connpool.Config[string, *session]{
		Dial: func(_ context.Context, address string) (*session, error) {
			fmt.Println("dialling", address)
			return &session{address}, nil
		},
		Close: func(*session) error { return nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	for range 2 {
		conn, err := pool.Get(context.Background(), rota.NoKey)
		if err != nil {
			break
		}
		fmt.Println("using", conn.Value().server)
		conn.Done(upstream.Success)
	}
	// Output:
	// dialling 10.0.0.1:11211
	// using 10.0.0.1:11211
	// using 10.0.0.1:11211
}
