package rotahttp

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
)

// replayLimit is how much of a body is kept, so that it can be sent again.
const replayLimit = 64 << 10

// An upload streams a request's body to one attempt after another. The methods
// that [Transport] calls accept a nil upload, for a request with no body.
//
// It reads the source on a goroutine of its own. net/http waits for a Read to
// return before it reports anything, so a caller that stalls would otherwise
// hear nothing of a backend that has died or has finished answering.
type upload struct {
	source io.ReadCloser
	length int64 // 0 or less if unknown
	// Reading the source may write to the caller's trailer, so attempts have their own.
	trailer, trailerNames http.Header

	mu       sync.Mutex
	buffer   []byte        // what has been read, from offset dropped on
	dropped  int64         // once above 0, the body cannot be sent again
	err      error         // from the source
	reading  chan struct{} // closed when the read in progress ends; nil if there is none
	sender   *sender       // the one that may read; nil if it is closed
	hungry   bool          // it was waiting for the source when it last stopped
	pinned   bool          // a retry is being arranged, so nothing may be dropped
	released bool          // there will be no more attempts
}

func newUpload(r *http.Request) *upload {
	if r.Body == nil || r.Body == http.NoBody {
		return nil
	}
	return &upload{source: r.Body, length: r.ContentLength, trailer: r.Trailer, trailerNames: r.Trailer.Clone()}
}

// rewind returns the body from its start: u itself, or a new one from GetBody.
// If it succeeds, resume must follow.
func (u *upload) rewind(r *http.Request) (fresh *upload, ok bool) {
	if u == nil {
		return nil, true
	}
	u.mu.Lock()
	whole := u.dropped == 0
	u.pinned = whole
	u.mu.Unlock()
	if whole || r.GetBody == nil {
		return u, whole
	}
	source, err := r.GetBody()
	return &upload{source: source, length: u.length, trailer: u.trailer, trailerNames: u.trailerNames}, err == nil
}

// resume returns the upload to go on with, now that it is known whether there
// will be a retry.
func (u *upload) resume(fresh *upload, retry bool) *upload {
	if u == nil {
		return nil
	}
	u.mu.Lock()
	if retry {
		u.closeSender()
	}
	u.pinned = false
	u.mu.Unlock()
	if fresh == u {
		return u
	}
	if retry {
		u, fresh = fresh, u
	}
	fresh.release()
	return u
}

// release closes the source, as soon as the last attempt has finished with it.
func (u *upload) release() {
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.released = true; u.sender == nil {
		u.closeSource()
	}
}

// detach ends a failed attempt's part in the upload.
func (u *upload) detach() {
	if u != nil {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.closeSender()
	}
}

// closeSender needs u.mu.
func (u *upload) closeSender() {
	if u.sender != nil {
		close(u.sender.closed)
		if u.sender = nil; u.released {
			u.closeSource()
		}
	}
}

// closeSource needs u.mu.
func (u *upload) closeSource() {
	if u.err != nil {
		u.source.Close()
	} else {
		go u.source.Close() // a server's body blocks here until its client moves
	}
}

// broken reports whether the caller has failed to supply the body.
func (u *upload) broken() bool {
	return u.is(func() bool { return u.err != nil && !errors.Is(u.err, io.EOF) })
}

// starved reports whether the backend was last waiting for the caller.
func (u *upload) starved() bool { return u.is(func() bool { return u.hungry }) }

// unfinished reports whether the caller has more to send.
func (u *upload) unfinished() bool { return u.is(func() bool { return !errors.Is(u.err, io.EOF) }) }

func (u *upload) is(condition func() bool) bool {
	if u == nil {
		return false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return condition()
}

// readMore starts a read of the source. It needs u.mu.
func (u *upload) readMore() error {
	if len(u.buffer) > replayLimit {
		if u.pinned {
			return errFinished
		}
		u.dropped, u.buffer = u.dropped+int64(len(u.buffer)), u.buffer[:0]
	}
	// One byte more than is due leaves room to find the end, or an excess.
	room := min(max(len(u.buffer), 4<<10), replayLimit+1-len(u.buffer))
	if u.length > 0 {
		room = int(min(u.length-u.dropped, replayLimit)) + 1 - len(u.buffer)
	}
	u.buffer, u.reading = slices.Grow(u.buffer, room), make(chan struct{})
	go u.read(u.buffer[len(u.buffer):min(cap(u.buffer), replayLimit+1)])
	return nil
}

func (u *upload) read(into []byte) {
	n, err := u.source.Read(into)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.buffer = u.buffer[:len(u.buffer)+n]
	if total := u.dropped + int64(len(u.buffer)); u.length > 0 && (total > u.length || total < u.length && errors.Is(err, io.EOF)) {
		err = fmt.Errorf("the request's ContentLength is %d, but its body has %d bytes", u.length, total)
	}
	u.err = err
	close(u.reading)
	u.reading = nil
}
