package nethttp

import (
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A stream's window is how much of a response may wait for a caller that has stopped reading. It
// also limits a download to that much in each round trip. net/http has one size for all streams,
// which is either too slow for a distant backend or too costly for many stalled callers.
//
// So net/http is set up for the largest window, and the backend is told of the smallest. A stream
// that is read fast then has its WINDOW_UPDATE frames raised, and one that slows down has them
// lowered. The backend is never allowed more than net/http accepts.
const (
	minWindow = 256 << 10
	maxWindow = 4 << 20 // net/http's default

	// maxExtraWindows limits what all streams of a transport have beyond minWindow. One stream
	// gets at most a quarter of what the others have left, so 14 can have maxWindow, and more
	// come to equal shares.
	maxExtraWindows = 64 << 20
	extraShare      = 4

	// A stream is fast if so much of it is read within so many round trips. One that minWindow
	// holds back needs at most one round trip for that; the second allows for jitter.
	sampleBytes      = minWindow / 2
	sampleRoundTrips = 2
)

// windows sets the window of each stream of one connection.
type windows struct {
	extra *atomic.Int64 // the sum of window.extra, over all connections of the transport

	in        frameScanner // used only by received
	opened    time.Time    // just before our settings were sent
	roundTrip atomic.Int64 // until they were acknowledged; 0 before that

	// These are used only under net/http's lock for writing.
	out         frameScanner
	lowered     bool   // the backend has been told of minWindow
	lastHeaders uint32 // the stream of the latest HEADERS frame

	mu      sync.Mutex
	streams map[uint32]window // guarded by mu
}

type window struct {
	extra int64 // what the backend has been allowed beyond minWindow
	goal  int64 // for extra, which can fall only as fast as the caller reads

	sampleStart time.Time
	sampleRead  int64
}

func newWindows(extra *atomic.Int64) *windows {
	return &windows{extra: extra, opened: time.Now(), out: frameScanner{skip: prefaceLen}, streams: map[uint32]window{}}
}

// follow lets a stream's window change. forget must follow.
func (w *windows) follow(stream uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.streams[stream] = window{sampleStart: time.Now()}
}

// forget gives back what a stream that has ended was allowed.
func (w *windows) forget(stream uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.streams[stream]; s.extra > 0 {
		w.extra.Add(-s.extra)
	}
	delete(w.streams, stream)
}

// received takes all bytes from the backend, in order.
func (w *windows) received(p []byte) {
	for found := true; found && w.roundTrip.Load() == 0; {
		if p, found = w.in.next(p); found && w.in.header.kind() == settingsFrame && w.in.header.isAck() {
			w.roundTrip.Store(max(int64(time.Since(w.opened)), 1))
		}
	}
}

// rewrite takes all bytes for the backend, in order, and returns as many to send in their place.
// A frame whose payload is divided between two calls stays as it is, which is always valid.
func (w *windows) rewrite(p []byte) []byte {
	out, copied := p, false
	set := func(at []byte, value uint32) { // at is an end of p
		if !copied {
			out, copied = slices.Clone(p), true // a Write must not change its argument
		}
		binary.BigEndian.PutUint32(out[len(p)-len(at):], value)
	}
	for rest, found := w.out.next(p); found; rest, found = w.out.next(rest) {
		switch h := &w.out.header; {
		case h.kind() == headersFrame:
			w.lastHeaders = h.stream()
		case h.length() > len(rest):
		case h.kind() == settingsFrame:
			for i := 0; i < h.length(); i += settingLen {
				if binary.BigEndian.Uint16(rest[i:]) == initialWindowSetting {
					set(rest[i+2:], minWindow)
					w.lowered = true
				}
			}
		case h.kind() == windowUpdateFrame && h.stream() != 0 && w.lowered:
			read := int64(binary.BigEndian.Uint32(rest))
			if change := w.resize(h.stream(), read); change != 0 {
				set(rest, uint32(read+change))
			}
		}
	}
	return out
}

// resize is told that a stream's caller has read so many bytes. It returns the change of its window.
func (w *windows) resize(stream uint32, read int64) (change int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s, followed := w.streams[stream]
	if !followed {
		return 0
	}
	if s.sampleRead += read; s.sampleRead >= sampleBytes {
		now := time.Now()
		if s.goal = 0; now.Sub(s.sampleStart) < sampleRoundTrips*time.Duration(w.roundTrip.Load()) {
			s.goal = maxWindow - minWindow
		}
		s.sampleStart, s.sampleRead = now, 0
	}
	for s.goal > 0 || s.extra > 0 {
		all := w.extra.Load()
		share := (maxExtraWindows - all + s.extra) / extraShare
		change = max(min(s.goal, share)-s.extra, 1-read) // an update of 0 is a protocol error
		if change == 0 || w.extra.CompareAndSwap(all, all+change) {
			break
		}
	}
	s.extra += change
	w.streams[stream] = s
	return change
}
