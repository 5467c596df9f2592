package redislock_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// runV1 plays a process of format version 1, with the scripts that it was released with.
func (r *rig) runV1(kind, function string, args ...any) int64 {
	files := map[string][]string{"plain": {"common", "plain"}, "fair": {"common", "queue", "fair"}, "write": {"common", "queue", "readwrite"}}[kind]
	var script string
	for _, file := range files {
		text, err := os.ReadFile("testdata/v1/" + file + ".lua")
		require.NoError(r.t, err)
		script += string(text)
	}
	owner := "old:1" + map[string]string{"write": ":write"}[kind]
	keys := []string{"L", counterKey, "rota:lock:released:{L}:" + owner, "rota:lock:queue:{L}:L", "rota:lock:deadlines:{L}:L"}
	args = append([]any{owner, time.Hour.Milliseconds(), "{L}"}, args...)
	value, err := r.Eval(r.ctx, script+"return "+function+"(ARGV[4], ARGV[5])", keys, args...).Int64()
	require.NoError(r.t, err)
	return value
}

func TestLocksOfFormatVersion1AndNewOnesTakeTurns(t *testing.T) {
	t.Parallel()
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			l := kind(r.locker(config{Label: "new"}))
			first := r.lock(l)
			require.LessOrEqual(t, r.runV1(name, "acquire", 0, ""), int64(0))
			r.unlock(first)

			old := r.runV1(name, "acquire", 0, "")
			require.Greater(t, old, first.Token())
			r.refused(l)
			waiter := l.LockAsync(r.ctx, "L")
			require.EqualValues(t, 1, r.runV1(name, "release", "loud"))
			assert.Greater(t, r.granted(waiter).Token(), old)
			assert.Equal(t, forEver, r.counterLife(), "it cannot be told from Redisson's")
		})
	}
}
