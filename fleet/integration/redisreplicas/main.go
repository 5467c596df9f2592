// Reads spread over Redis replicas, with one go-redis client for each and the primary as a backup.
//
//	go run . KEY PRIMARY_ADDRESS REPLICA_ADDRESS...
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: redisreplicas KEY PRIMARY_ADDRESS REPLICA_ADDRESS...")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, key string, addresses []string) error {
	var clients []*redis.Client
	for _, address := range addresses {
		client := newClient(address)
		defer client.Close()
		clients = append(clients, client)
	}
	group, err := newGroup(clients[0], clients[1:]...)
	if err != nil {
		return err
	}
	defer group.Close()

	value, err := get(ctx, group, key)
	if err != nil {
		return err
	}
	fmt.Println(value)
	return nil
}

// newClient turns off go-redis's retries, which would go to the same server.
func newClient(address string) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: address, MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true, OnConnect: hasSynced})
}

var errNotSynced = errors.New("the replica has not synced since it started")

// neverLinked matches a link that has been down since 1970, which is how Redis 6 says it.
var neverLinked = regexp.MustCompile(`master_link_down_since_seconds:(-1|\d{10})`)

// hasSynced refuses a new or restarted replica, which would report every key as missing. It runs on
// each new connection, because a replica can restart between two checks.
func hasSynced(ctx context.Context, conn *redis.Conn) error {
	info, err := conn.Info(ctx, "replication").Result()
	if neverLinked.MatchString(info) {
		return errNotSynced
	}
	return err
}

func newGroup(primary *redis.Client, replicas ...*redis.Client) (*upstream.Group[*redis.Client], error) {
	members := []upstream.Member[*redis.Client]{{ID: "primary", Value: primary, Priority: 1}}
	for _, replica := range replicas {
		members = append(members, upstream.Member[*redis.Client]{ID: replica.Options().Addr, Value: replica})
	}
	// The check is not Required: if the primary dies, the replicas remain as a last resort.
	return upstream.New(members, upstream.Config[*redis.Client]{Check: upstream.Check[*redis.Client]{Probe: isLinked}})
}

func isLinked(ctx context.Context, client *redis.Client) error {
	info, err := client.Info(ctx, "replication").Result()
	if strings.Contains(info, "master_link_status:down") {
		return errors.New("it has lost its primary")
	}
	return err
}

// get only reads, so Do may repeat it. Send a write to the primary's client itself.
func get(ctx context.Context, group *upstream.Group[*redis.Client], key string) (value string, err error) {
	err = group.Do(ctx, rota.NoKey, func(ctx context.Context, client *redis.Client) (_ upstream.Outcome, err error) {
		value, err = client.Get(ctx, key).Result()
		return outcomeOf(err), err
	})
	return value, err
}

func outcomeOf(err error) upstream.Outcome {
	var network *net.OpError
	var answer redis.Error
	switch {
	case errors.Is(err, errNotSynced), errors.As(err, &network) && network.Op == "dial":
		return upstream.Unreachable
	case errors.Is(err, redis.ErrPoolTimeout), redis.IsMaxClientsError(err), redis.HasErrorPrefix(err, "BUSY "):
		return upstream.Busy
	case redis.IsLoadingError(err), redis.IsMasterDownError(err):
		return upstream.Failure
	case err == nil, errors.As(err, &answer): // a missing key or a wrong command blames nobody
		return upstream.Success
	default:
		return upstream.Failure
	}
}
