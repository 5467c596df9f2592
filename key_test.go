package rota_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota"
)

// Caches depend on where keys land, so these values can never change. The
// hashes are the published ones of XXH64 and SplitMix64.
func TestKeysHashAndLandWhereTheyAlwaysHave(t *testing.T) {
	p := rota.NewHash(span(0, 1000))
	for key, want := range map[rota.Key]uint64{
		rota.StringKey("a"):             0xd24ec4f1a98c6e5b,
		rota.BytesKey([]byte("abc")):    0x44bc2cf5ad770999,
		rota.IntKey(0):                  0xe220a8397b1dcdaf,
		rota.IntKey(0x9e3779b97f4a7c15): 0x6e789e6aa1b965f4,
	} {
		hash, ok := key.Hash()
		assert.True(t, ok)
		assert.Equal(t, want, hash)
		assert.EqualValues(t, want%1000, pick(t, p, key))
	}
}

func TestOnlyEmptyTextIsNoKey(t *testing.T) {
	assert.Equal(t, rota.NoKey, rota.StringKey(""))
	assert.Equal(t, rota.NoKey, rota.BytesKey(nil))
	assert.Equal(t, rota.StringKey("é"), rota.BytesKey([]byte("é")))
	_, ok := rota.NoKey.Hash()
	assert.False(t, ok)

	hash, ok := rota.IntKey(0x61c8864680b583eb).Hash()
	assert.Zero(t, hash)
	assert.True(t, ok, "a key that hashes to zero is still a key")
}
