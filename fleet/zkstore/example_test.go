package zkstore_test

import (
	"context"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/rota/rota/fleet/zkstore"
	"github.com/rota/rota/snowflake"
)

func ExampleStore() {
	conn, _, err := zk.Connect([]string{"localhost:2181"}, 10*time.Second, zk.WithDialer(zkstore.Dial))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer conn.Close()
	ids, err := snowflake.Open(context.Background(), zkstore.New(conn, nil), snowflake.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer ids.Close()
	fmt.Println(ids.Next())
}
