package send

import (
	"net/http"

	"github.com/rota/rota/internal/base/eof"
	"github.com/rota/rota/rotahttp/internal/replay"
)

// A readAhead is a response body whose start is read before anybody asks for it.
type readAhead struct {
	source *replay.Body
	reader *replay.Reader
	// The end of the body fills in the trailer of original, perhaps on another
	// goroutine. So the caller gets a copy, which is filled in when it reads the end.
	original, copied *http.Response
}

func withReadAhead(r *http.Response) (*http.Response, *readAhead) {
	b := &readAhead{source: replay.New(r.Body, replay.Config{Length: r.ContentLength, Limit: shortBody}), original: r, copied: new(*r)}
	b.reader = b.source.NewReader()
	b.source.Release()
	b.copied.Body, b.copied.Trailer = b, r.Trailer.Clone()
	return b.copied, b
}

// fill returns io.EOF if all of the body is in memory, and nil if more is to come.
func (b *readAhead) fill() error {
	_, err := b.source.Fill(shortBody+1, shortBodyWait)
	return err
}

func (b *readAhead) Read(p []byte) (int, error) {
	n, err := b.reader.ReadDirect(p) // closing the reader closes the source, which ends the read
	if eof.Is(err) {
		b.copied.Trailer = b.original.Trailer
	}
	return n, err
}

// Buffered implements [wire.BufferedBody].
func (b *readAhead) Buffered() bool { return b.source.Err() != nil }

func (b *readAhead) Close() error { return b.reader.Close() }
