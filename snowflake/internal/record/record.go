// Package record is the envelope of everything that rota keeps in a store:
//
//	{"version":1,"crc32":2745614147,"data":{}}
//
// The checksum is the IEEE CRC-32 of the data's bytes.
package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rota/rota/internal/base/pause"
)

const version = 1

type envelope struct {
	Version int             `json:"version"`
	CRC32   uint32          `json:"crc32"`
	Data    json.RawMessage `json:"data"`
}

// Encode wraps a struct of plain fields, which JSON can always hold.
func Encode[T any](value T) []byte {
	data, _ := json.Marshal(value)
	wrapped, _ := json.Marshal(envelope{version, crc32.ChecksumIEEE(data), data})
	return wrapped
}

// Decode undoes Encode.
func Decode[T any](wrapped []byte) (value T, err error) {
	var e envelope
	switch err = json.Unmarshal(wrapped, &e); {
	case e.Version > version:
		return value, fmt.Errorf("it has version %d, newer than the %d that this program reads", e.Version, version)
	case err != nil:
	case e.Version != version:
		err = errors.New("it has no version")
	case e.CRC32 != crc32.ChecksumIEEE(e.Data):
		err = errors.New("its checksum is wrong")
	default:
		err = json.Unmarshal(e.Data, &value)
	}
	if err != nil {
		err = fmt.Errorf("it is damaged: %w", err)
	}
	return value, err
}

// CheckName refuses a user's name that some store could not keep.
func CheckName(name string) error {
	valid := name != "" && len(name) <= 64 && utf8.ValidString(name)
	for _, c := range name {
		valid = valid && unicode.IsPrint(c)
	}
	if !valid {
		return fmt.Errorf("%.80q must be 1 to 64 bytes of printable text", name)
	}
	return nil
}

// A Contention slows a caller that loses one compare-and-swap after another, so that
// a crowd of callers spreads out and a store with stale reads is not flooded.
type Contention struct {
	losses  int
	backoff pause.Backoff
}

// Lost notes a lost compare-and-swap. From the third on, it waits.
func (c *Contention) Lost(ctx context.Context) {
	c.backoff.First, c.backoff.Longest = time.Millisecond, 64*time.Millisecond
	c.losses++
	if c.losses > 2 {
		c.backoff.Wait(ctx)
	}
}
