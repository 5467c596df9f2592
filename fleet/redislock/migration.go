package redislock

import (
	"context"
	_ "embed"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// While a Cluster slot migrates, its keys move to the new node one by one. Its locks
// cannot be taken meanwhile, but their holders must be able to renew and release them.

//go:embed lua/migrating.lua
var migratingLua string

var (
	releaseOneKey = script(migratingLua, "release")
	renewOneKey   = script(grantLua, "renew")
	renewMarker   = script(migratingLua, "renewMarker")
)

// keysAreSplit reports whether Redis has refused a script because its slot is migrating.
func keysAreSplit(err error) bool {
	if err == nil {
		return false
	}
	// go-redis goes back and forth between the two nodes, and returns the last one's
	// refusal. The third error is for a key that the script has not declared.
	_, ask := redis.IsAskError(err)
	return ask || redis.IsTryAgainError(err) || strings.Contains(err.Error(), "non local key")
}

// mayBeSplit is also true when a reader's marker was not found, since it may be on the other node.
func (c *call) mayBeSplit(value int64, err error) bool {
	return keysAreSplit(err) || err == nil && value == 0 && c.step == updating && c.claim.kind == read
}

// oneKeyAtATime returns calls that together do the job of c, or none if that cannot be done.
func (c *call) oneKeyAtATime() []*call {
	on := func(script *redis.Script, key string) *call {
		return &call{claim: c.claim, step: c.step, script: script, keys: []string{key}, args: c.args}
	}
	switch lock := c.keys[0]; {
	case c.step == releasing:
		return []*call{on(releaseOneKey, lock)}
	case c.step == acquiring, c.raisesToken:
		return nil
	case c.claim.kind == read:
		return []*call{on(renewMarker, markerKey(c.claim.tag, c.claim.owner, 1)), on(renewOneKey, lock)}
	default:
		return []*call{on(renewOneKey, lock)}
	}
}

// followAsk runs a call with WAIT on the node that its key has moved to. It needs a client
// of its own, because the Cluster client gives no access to a node that has no slot yet.
func (s *server) followAsk(ctx context.Context, from *redis.Client, address string, c *call) (int64, error) {
	options := *from.Options()
	if host, port, _ := net.SplitHostPort(address); host == "" { // which means the same host
		host, _, _ = net.SplitHostPort(options.Addr)
		address = net.JoinHostPort(host, port)
	}
	options.Addr, options.MinIdleConns, options.PushNotificationProcessor = address, 0, nil
	// Options gives the settings as resolved, in which "none" is one higher than NewClient expects.
	options.MaxRetries = -1
	for _, timeout := range []*time.Duration{&options.ReadTimeout, &options.WriteTimeout} {
		if *timeout <= 0 {
			*timeout--
		}
	}
	target := redis.NewClient(&options)
	defer target.Close()
	pipe := target.Pipeline()
	pipe.Do(ctx, "asking")
	return s.runAndWait(ctx, pipe, c)
}
