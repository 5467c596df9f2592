package etcdstore_test

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/fleet/etcdstore"
	"github.com/rota/rota/snowflake"
)

func ExampleStore() {
	client, err := clientv3.NewFromURL("localhost:2379")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer client.Close()
	ids, err := snowflake.Open(context.Background(), etcdstore.New(client), snowflake.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer ids.Close()
	fmt.Println(ids.Next())
}
