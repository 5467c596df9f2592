package nethttp

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

const testRoundTrip = 50 * time.Millisecond

func frame(kind byte, stream uint32, payload ...byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0, 0, byte(len(payload)), kind, 0}, stream), payload...)
}

func greeting(window uint32) []byte {
	return append(make([]byte, prefaceLen), frame(settingsFrame, 0, binary.BigEndian.AppendUint32([]byte{0, 2, 0, 0, 0, 0, 0, initialWindowSetting}, window)...)...)
}

// connected returns the windows of a connection whose settings have been acknowledged.
func connected(t *testing.T, extra *atomic.Int64) *windows {
	w, written := newWindows(extra), greeting(maxWindow)
	assert.Equal(t, greeting(minWindow), w.rewrite(written))
	assert.Equal(t, greeting(maxWindow), written)
	w.received(frame(settingsFrame, 0))
	time.Sleep(testRoundTrip)
	w.received([]byte(settingsAck))
	return w
}

// allowed returns what the backend may send on stream 1 after its caller has read so much.
func allowed(w *windows, read uint32) int {
	sent := w.rewrite(frame(windowUpdateFrame, 1, binary.BigEndian.AppendUint32(nil, read)...))
	return int(binary.BigEndian.Uint32(sent[frameHeaderLen:]))
}

func TestWindowIsLargeOnlyWhileItsStreamIsReadFast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var extra atomic.Int64
		w := connected(t, &extra)
		w.follow(1)
		time.Sleep(2 * testRoundTrip)
		assert.Equal(t, sampleBytes, allowed(w, sampleBytes))
		time.Sleep(testRoundTrip)
		assert.Equal(t, sampleBytes-1, allowed(w, sampleBytes-1))
		assert.Equal(t, 1+maxWindow-minWindow, allowed(w, 1))
		assert.Equal(t, sampleBytes, allowed(w, sampleBytes))
		time.Sleep(2 * testRoundTrip)
		assert.Equal(t, 1, allowed(w, sampleBytes))
		assert.EqualValues(t, maxWindow-minWindow-sampleBytes+1, extra.Load())
		w.forget(1)
		assert.Equal(t, sampleBytes, allowed(w, sampleBytes))
		assert.Zero(t, extra.Load())
	})
}

func TestConnectionsShareTheLimitOnLargeWindows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var extra atomic.Int64
		granted, full := 0, 0
		for range 100 {
			w := connected(t, &extra)
			w.follow(1)
			more := allowed(w, sampleBytes) - sampleBytes
			if granted += more; more == maxWindow-minWindow {
				full++
			}
		}
		assert.Equal(t, 14, full)
		assert.LessOrEqual(t, granted, maxExtraWindows)
		assert.EqualValues(t, granted, extra.Load())
	})
}

func TestFramesAreFoundHoweverTheBytesAreDivided(t *testing.T) {
	all := slices.Concat(frame(headersFrame, 1, 9, 9), frame(settingsFrame, 0), frame(0, 3, frame(headersFrame, 7)...), frame(headersFrame, 5))
	for size := 1; size <= len(all); size++ {
		var s frameScanner
		var streams []uint32
		for piece := range slices.Chunk(all, size) {
			for rest, found := s.next(piece); found; rest, found = s.next(rest) {
				streams = append(streams, s.header.stream())
			}
		}
		assert.Equal(t, []uint32{1, 0, 3, 5}, streams, "pieces of %d", size)
	}
}
