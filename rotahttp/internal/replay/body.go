// Package replay keeps the start of a stream, so that it can be read again.
package replay

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

// A Body reads a source once, for any number of readers. It reads only when a
// reader asks. After more than its limit has been read, it drops what every open
// reader has seen, and no new reader can be made. It is safe for concurrent use.
type Body struct {
	source io.ReadCloser
	length int64 // 0 or less if unknown
	limit  int
	shared *Allowance // may be nil

	mu       sync.Mutex
	changed  sync.Cond // on mu; signals any change of the fields below
	buffer   []byte    // what has been read, from offset dropped on
	dropped  int64
	charged  int   // taken from shared
	err      error // from the source; io.EOF at its end
	reading  bool  // a read of the source is in progress
	readers  []*Reader
	released bool // there will be no new readers
}

// New returns a body that keeps up to limit bytes of source, as far as shared allows. If length is above 0,
// a source of another length is an error.
func New(source io.ReadCloser, length int64, limit int, shared *Allowance) *Body {
	b := &Body{source: source, length: length, limit: limit, shared: shared}
	b.changed.L = &b.mu
	return b
}

// NewReader returns a reader from the first byte, or nil if that has been dropped.
// Until the reader is closed, nothing that it has not read is dropped.
func (b *Body) NewReader() *Reader {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dropped > 0 || len(b.buffer) > b.limit || b.released {
		return nil
	}
	r := &Reader{body: b}
	b.readers = append(b.readers, r)
	return r
}

// Err returns nil while the source may have more, and then io.EOF or its error.
func (b *Body) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

// Fill reads ahead until it has n bytes, the source ends or the wait is over. It
// returns how many bytes it has, and Err. n must be at most the limit plus one.
func (b *Body) Fill(n int, wait time.Duration) (size int, err error) {
	expired := false // guarded by b.mu
	timer := time.AfterFunc(wait, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		expired = true
		b.changed.Broadcast()
	})
	defer timer.Stop()
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.buffer) < n && b.err == nil && !expired {
		if !b.reading {
			if !b.makeRoom() {
				break
			}
			go b.readSource(b.startRead())
		}
		b.changed.Wait()
	}
	return len(b.buffer), b.err
}

// Release says that there will be no new readers. The source is closed once every
// reader is. Only the first call counts.
func (b *Body) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.released {
		b.released = true
		b.closeSourceIfUnused()
	}
}

// closeSourceIfUnused needs b.mu.
func (b *Body) closeSourceIfUnused() {
	if !b.released || len(b.readers) > 0 {
		return
	}
	b.refund()
	if errors.Is(b.err, io.EOF) {
		b.source.Close()
	} else {
		go b.source.Close() // an HTTP server's request body blocks here until its client moves
	}
}

const (
	// The buffer starts at this size, which is outside the allowance, and doubles.
	firstSize = 4 << 10
	// streamSize is its size once nothing is kept any more.
	streamSize = 32 << 10
)

// makeRoom reports whether the source may be read. It needs b.mu.
func (b *Body) makeRoom() bool {
	if b.dropped == 0 && len(b.buffer) <= b.limit && (len(b.buffer) < cap(b.buffer) || b.grow()) {
		return true
	}
	end := b.dropped + int64(len(b.buffer))
	if slices.ContainsFunc(b.readers, func(r *Reader) bool { return r.offset < end }) {
		return false
	}
	if b.dropped, b.buffer = end, b.buffer[:0]; cap(b.buffer) != streamSize {
		b.buffer = make([]byte, 0, streamSize)
	}
	b.refund()
	return true
}

// grow makes the buffer larger, if the allowance has room. It needs b.mu.
func (b *Body) grow() bool {
	// One byte more than is due leaves room to find the end, or an excess.
	size := max(min(2*len(b.buffer), b.limit+1), firstSize)
	if b.length > 0 {
		size = int(min(int64(size-1), b.length)) + 1
	}
	extra := max(size-firstSize, 0) - b.charged
	if !b.shared.take(extra) {
		return false
	}
	b.charged += extra
	b.buffer = append(make([]byte, 0, size), b.buffer...)
	return true
}

// refund needs b.mu.
func (b *Body) refund() {
	b.shared.take(-b.charged)
	b.charged = 0
}

// startRead returns the memory for readSource. It needs b.mu.
func (b *Body) startRead() []byte {
	b.reading = true
	return b.buffer[len(b.buffer):cap(b.buffer)]
}

// readSource must be called without b.mu.
func (b *Body) readSource(into []byte) {
	n, err := b.source.Read(into)
	b.mu.Lock()
	defer b.mu.Unlock()
	total := b.dropped + int64(len(b.buffer)+n)
	if b.length > 0 && (total > b.length || total < b.length && errors.Is(err, io.EOF)) {
		n, err = 0, fmt.Errorf("ContentLength is %d, but the body has %d bytes", b.length, total)
	}
	b.buffer, b.err, b.reading = b.buffer[:len(b.buffer)+n], err, false
	b.changed.Broadcast()
}
