package redislock

import (
	_ "embed"
	"strings"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed lua/common.lua
	commonLua string
	//go:embed lua/queue.lua
	queueLua string
	//go:embed lua/plain.lua
	plainLua string
	//go:embed lua/fair.lua
	fairLua string
	//go:embed lua/readwrite.lua
	readWriteLua string
)

// A kind is all that differs between the kinds of lock.
type kind struct {
	scripts
	name    string
	suffix  string // of the owner's field
	channel string // its prefix
	queued  bool   // waiters have a place in Redis
	wakes   waking
}

// waking says which of a process's waiters a message is for.
type waking int

const (
	wakeFirst waking = iota
	wakeNamed
	wakeAll
)

var (
	plain = &kind{scripts: compile(plainLua), name: "plain", channel: "redisson_lock__channel:"}
	fair  = &kind{scripts: compile(queueLua + fairLua), name: "fair", channel: "rota:lock:turn:", queued: true, wakes: wakeNamed}
	read  = &kind{scripts: compile(queueLua + readWriteLua), name: "read", channel: "redisson_rwlock:", queued: true, wakes: wakeAll}
	write = &kind{scripts: read.scripts, name: "write", suffix: ":write", channel: read.channel, queued: true, wakes: wakeAll}
)

// Each script returns a number above 0 for yes.
type scripts struct{ acquire, update, release *redis.Script }

func compile(lua string) scripts {
	calling := func(function string) *redis.Script {
		return redis.NewScript(commonLua + lua + "return " + function + "(ARGV[4], ARGV[5])")
	}
	return scripts{calling("acquire"), calling("update"), calling("release")}
}

// tagOf keeps all of a lock's keys in one Cluster slot, by Redisson's rule.
func tagOf(name string) string {
	if strings.Contains(name, "{") {
		return name
	}
	return "{" + name + "}"
}

// keys are a stored format, in the order that the scripts take them.
func (k *kind) keys(name, tag, owner string) []string {
	keys := []string{name, "redisson_lock_token:" + tag, "rota:lock:released:" + tag + ":" + owner}
	if k.queued {
		keys = append(keys, "rota:lock:queue:"+tag, "rota:lock:deadlines:"+tag)
	}
	return keys
}
