package redislock

import (
	_ "embed"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed lua/common.lua
	commonLua string
	//go:embed lua/grant.lua
	grantLua string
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
	scripts  scripts
	name     string
	suffix   string   // of the owner's field
	channels []string // their prefixes
	queued   bool     // waiters have a place in Redis
}

// The prefixes of channels.
const (
	turnChannel      = "rota:lock:turn:"         // its message names the waiter whose turn it is
	lockChannel      = "redisson_lock__channel:" // its message is 0
	readWriteChannel = "redisson_rwlock:"        // its message is 1 if a writer has left, and otherwise 0
)

var (
	plain = &kind{scripts: compile(plainLua), name: "plain", channels: []string{lockChannel}}
	fair  = &kind{scripts: compile(queueLua + fairLua), name: "fair", channels: []string{turnChannel, lockChannel}, queued: true}
	read  = &kind{scripts: compile(queueLua + readWriteLua), name: "read", channels: []string{turnChannel, readWriteChannel}, queued: true}
	write = &kind{scripts: read.scripts, name: "write", suffix: ":write", channels: read.channels, queued: true}
)

// Each script returns a number above 0 for yes.
type scripts [releasing + 1]*redis.Script

func compile(lua string) scripts {
	return scripts{acquiring: script(grantLua+lua, "acquire"), updating: script(grantLua+lua, "update"), releasing: script(lua+"dropCounter(ARGV[5])\n", "release")}
}

func script(lua, function string) *redis.Script {
	return redis.NewScript(commonLua + lua + "return " + function + "(ARGV[4], ARGV[5])")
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
		keys = append(keys, "rota:lock:queue:"+tag+":"+name, "rota:lock:deadlines:"+tag+":"+name) // "a" and "{a}" have one tag
	}
	return keys
}

// markerKey names the key whose life is the lease of a reader's nth entry.
func markerKey(tag, owner string, n int) string {
	return tag + ":" + owner + ":rwlock_timeout:" + strconv.Itoa(n)
}
