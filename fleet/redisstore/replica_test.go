package redisstore

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSilentOrSyncingReplicaIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]bool{
		"ip=::1,port=6379,state=online,offset=14,lag=4":              true,
		"ip=::1,port=6379,state=online,offset=14,lag=0,type=replica": true,
		"ip=::1,port=6379,state=online,offset=14,lag=5":              false,
		"ip=::1,port=6379,state=wait_bgsave,offset=0,lag=0":          false,
	} {
		assert.Equal(t, want, isLiveReplica(value), value)
	}
}
