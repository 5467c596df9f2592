package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// replicaTimeout is far above the lag of a working replica, and below go-redis's timeouts.
	replicaTimeout = time.Second
	// A replica reports each second. Writes stop waiting for one that has been silent for
	// this many, so that a dead replica does not outlast the 7.5 s left of a default grant.
	silentSeconds = 5
)

var errUnsafe = errors.New("redisstore: this Redis can lose a write, and IDs would then repeat")

// checkServer refuses a server that can lose a write, and returns how many replicas follow it.
func (s *Store) checkServer(ctx context.Context, conn *redis.Tx) (replicas int, err error) {
	text, err := conn.Info(ctx).Result()
	if err != nil {
		return 0, fmt.Errorf("redisstore: asking with INFO whether Redis keeps its writes: %w", err)
	}
	info := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		if info[name] = value; isLiveReplica(value) {
			replicas++
		}
	}
	if info["aof_enabled"] != "1" {
		return 0, fmt.Errorf(`%w: set "appendonly yes" and "appendfsync always"`, errUnsafe)
	}
	// The other policies evict only keys that expire, and records do not.
	if policy := info["maxmemory_policy"]; strings.HasPrefix(policy, "allkeys") && info["maxmemory"] != "0" {
		return 0, fmt.Errorf(`%w: set "maxmemory-policy noeviction", not %q`, errUnsafe, policy)
	}
	return replicas, s.checkSync(ctx, conn)
}

// isLiveReplica reads a value of INFO such as "ip=10.0.0.2,port=6379,state=online,offset=14,lag=0".
func isLiveReplica(value string) bool {
	_, lag, _ := strings.Cut(value, ",lag=")
	lag, _, _ = strings.Cut(lag, ",")
	seconds, err := strconv.Atoi(lag)
	return err == nil && seconds < silentSeconds && strings.Contains(value, ",state=online,")
}

// checkSync reads the settings that INFO lacks. Managed servers forbid CONFIG, and pass:
// their append-only file at least outlives a crash of the process.
func (s *Store) checkSync(ctx context.Context, conn *redis.Tx) error {
	if s.configRefused.Load() {
		return nil
	}
	config, err := conn.ConfigGet(ctx, "*appendfsync*").Result()
	if redis.HasErrorPrefix(err, "NOPERM") || errors.As(err, new(redis.Error)) && strings.HasPrefix(err.Error(), "ERR") {
		s.configRefused.Store(true)
		return nil
	}
	if policy, shown := config["appendfsync"]; shown && policy != "always" {
		return fmt.Errorf(`%w: set "appendfsync always", not %q`, errUnsafe, policy)
	}
	if config["no-appendfsync-on-rewrite"] == "yes" { // it overrides "always" during each snapshot or rewrite
		return fmt.Errorf(`%w: set "no-appendfsync-on-rewrite no"`, errUnsafe)
	}
	return err
}

// awaitReplicas waits for all, since a failover may promote any of them.
func awaitReplicas(ctx context.Context, conn *redis.Tx, replicas int) error {
	if replicas == 0 {
		return nil
	}
	confirmed, err := conn.Wait(ctx, replicas, replicaTimeout).Result()
	if err == nil && int(confirmed) < replicas {
		// As a timeout, it makes snowflake.Open try again.
		err = fmt.Errorf("redisstore: only %d of %d replicas have the write: %w", confirmed, replicas, context.DeadlineExceeded)
	}
	return err
}
