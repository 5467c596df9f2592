package rota

import (
	"math/rand/v2"

	"github.com/cespare/xxhash/v2"

	"github.com/rota/rota/internal/base/mix"
)

// A Key tells a keyed picker which requests belong together. Keys are
// comparable, and hash alike in every process, architecture and release.
type Key struct {
	hash uint64
	set  bool
}

// NoKey is the zero Key, for requests that may go anywhere.
var NoKey Key

// StringKey returns the key for s. The empty string gives [NoKey], so requests
// that lack a header or cookie do not all land on one node.
func StringKey(s string) Key {
	if s == "" {
		return Key{}
	}
	return Key{xxhash.Sum64String(s), true}
}

// BytesKey returns the same key as [StringKey] of the same bytes.
func BytesKey(b []byte) Key {
	if len(b) == 0 {
		return Key{}
	}
	return Key{xxhash.Sum64(b), true}
}

// IntKey returns the key for n, which may be 0. It mixes all the bits, so
// numbers with constant low bits, such as snowflake IDs, still spread evenly.
func IntKey(n uint64) Key {
	return Key{mix.Hash(n), true}
}

// Hash returns the key's evenly spread hash, for pickers written elsewhere.
// For [NoKey], ok is false.
func (k Key) Hash() (hash uint64, ok bool) {
	return k.hash, k.set
}

func (k Key) hashOrRandom() uint64 {
	if k.set {
		return k.hash
	}
	return rand.Uint64()
}
