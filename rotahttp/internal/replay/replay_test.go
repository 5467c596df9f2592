package replay

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBodyCanBeReadAgainUpToItsLimit(t *testing.T) {
	for size, again := range map[int]bool{0: true, 10: true, 100: false} {
		text := strings.Repeat("abc", size)[:size]
		b := New(io.NopCloser(iotest.HalfReader(strings.NewReader(text))), Config{Limit: 10})
		require.NoError(t, iotest.TestReader(b.NewReader(), []byte(text)))
		assert.Equal(t, again, b.NewReader() != nil)
	}
}

func TestNothingIsDroppedThatAnOpenReaderNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text := strings.Repeat("abc", 10_000)
		b := New(io.NopCloser(strings.NewReader(text)), Config{Length: 30_000, Limit: 10})
		fast, slow := b.NewReader(), b.NewReader()
		go func() { assert.NoError(t, iotest.TestReader(fast, []byte(text))) }()
		synctest.Wait()
		assert.NoError(t, iotest.TestReader(slow, []byte(text)))
	})
}

func TestCloseEndsAReadOfAStalledSourceAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, w := io.Pipe()
		b := New(source, Config{Limit: 10})
		first, second := b.NewReader(), b.NewReader()
		b.Release()
		time.AfterFunc(time.Second, func() { _ = first.Close() })
		_, err := first.Read(make([]byte, 1))
		require.ErrorIs(t, err, ErrClosed)

		_, _ = io.WriteString(w, "late")
		text := make([]byte, 9)
		n, _ := second.Read(text)
		assert.Equal(t, "late", string(text[:n]))
		_ = second.Close()
		_, err = io.WriteString(w, "more")
		assert.ErrorIs(t, err, io.ErrClosedPipe, "the last reader closes the source")
	})
}

func TestBodiesShareAnAllowance(t *testing.T) {
	shared, text := new(Allowance), strings.Repeat("x", 30_000)
	shared.SetLimit(30_000)
	read := func() (*Body, *Reader) {
		b := New(io.NopCloser(strings.NewReader(text)), Config{Length: 30_000, Limit: 1 << 20, Shared: shared})
		r := b.NewReader()
		defer r.Close()
		require.NoError(t, iotest.TestReader(r, []byte(text)))
		return b, b.NewReader()
	}
	first, again := read()
	require.NotNil(t, again)
	_, refused := read()
	assert.Nil(t, refused)
	first.Release()
	require.NoError(t, again.Close())
	assert.Zero(t, shared.used.Load())
}

// A slowSource takes a given time for each read, and notes when it is closed.
type slowSource struct {
	delay  time.Duration
	closed chan time.Time
}

func (s slowSource) Read(p []byte) (int, error) { time.Sleep(s.delay); return 1, nil }
func (s slowSource) Close() error               { s.closed <- time.Now(); return nil }

func TestCloseWaitsForAReadButNotForEver(t *testing.T) {
	for delay, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			source, began := slowSource{delay, make(chan time.Time)}, time.Now()
			b := New(source, Config{Limit: 10, CloseWait: time.Minute})
			_, _ = b.Fill(1, 0)
			b.Release()
			assert.Equal(t, want, (<-source.closed).Sub(began))
			time.Sleep(delay)
		})
	}
}

func TestBufferIsFreedWhileItsReaderIsStillOpen(t *testing.T) {
	shared := new(Allowance)
	shared.SetLimit(1 << 20)
	b := New(io.NopCloser(strings.NewReader(strings.Repeat("x", 30_000))), Config{Limit: 1 << 20, Shared: shared})
	r := b.NewReader()
	_, _ = io.Copy(io.Discard, r)
	require.NotZero(t, shared.used.Load())
	b.Release()
	assert.Zero(t, shared.used.Load())
	assert.Zero(t, cap(b.buffer))
	assert.True(t, r.AtEnd())
}

func TestReadingAheadNeverPreventsARetry(t *testing.T) {
	for size, want := range map[int]error{9: io.EOF, 11: nil} {
		b := New(io.NopCloser(strings.NewReader(strings.Repeat("x", size))), Config{Limit: 10})
		b.ReadAhead()
		assert.Equal(t, want, b.Err())
		assert.NoError(t, iotest.TestReader(b.NewReader(), []byte(strings.Repeat("x", size))))
	}
}
