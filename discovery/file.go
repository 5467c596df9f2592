package discovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream"
)

const (
	maxFileSize = 1 << 20

	// settleTime covers a program that writes the whole file at once, as an editor does.
	settleTime = 50 * time.Millisecond
	// writerPause covers a script that asks a server or runs a command between two lines. It is
	// also how long a person waits for a removal, so it cannot be much longer.
	writerPause = 2 * time.Second
	// openWriterPause outlasts the usual timeouts of such a command. It has an end, because
	// a program may keep the file open for good.
	openWriterPause = time.Minute
)

// File reads a UTF-8 file of at most 1 MiB and 10,000 backends, one to a line:
//
//	http://10.0.0.1:8080 weight=3  # or https:// or h2c://
//	10.0.0.2:8080                  # the same as http://
//	10.0.0.3:8080 backup
//	10.0.0.4:8080 drain            # or weight=0
//	10.0.0.5:8080 zone=eu-1a max-in-flight=8
//
// A member's ID is its full URL. An error names the line and the cause.
//
// Weights and max-in-flight go up to 1,000,000,000. Letter case matters only in the path of a
// socket. A URL may leave out its usual port. A path or a repeated backend is an error.
//
// A reading waits for a file that may be half written. One that was edited in place and has lost
// a backend must stay unchanged for 2 s. On Linux, if this process owns the file or is root, its
// writer must also close it, or leave it alone for a minute. A file that is renamed into place
// is read within 50 ms.
func File(path string) Source[*url.URL] { return (&fileSource{path: path}).read }

type fileSource struct {
	path string

	mu     sync.Mutex
	taken  fileVersion // the last that a reading returned; guarded by mu
	seen   fileVersion // the latest; guarded by mu
	seenAt time.Time   // when that was first seen; guarded by mu
}

// A fileVersion is the file at one moment.
type fileVersion struct {
	info    os.FileInfo // nil for none
	text    string
	changed bool // while it was being read

	members []upstream.Member[*url.URL]
}

func (v fileVersion) same(other fileVersion) bool {
	return other.info != nil && v.text == other.text && v.info.ModTime().Equal(other.info.ModTime()) && os.SameFile(v.info, other.info)
}

func (s *fileSource) read(ctx context.Context) ([]upstream.Member[*url.URL], error) {
	for {
		v, err := readFile(s.path)
		if err != nil {
			return nil, fmt.Errorf("discovery: %w", err)
		}
		v.members, err = parseList(v.text)
		switch {
		case !s.finished(v):
			if !pause.For(ctx, settleTime) {
				return nil, fmt.Errorf("discovery: %s is still being written: %w", s.path, ctx.Err())
			}
		case err != nil:
			return nil, fmt.Errorf("discovery: %s: %w", s.path, err)
		case len(v.members) == 0:
			return nil, fmt.Errorf("%w: %s names no backend", ErrEmpty, s.path)
		default:
			return slices.Clone(v.members), nil
		}
	}
}

// finished reports whether v has been unchanged for long enough, and if so notes it as taken.
// The time is counted here, since the clock of a file server may be behind ours.
func (s *fileSource) finished(v fileVersion) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.changed || !v.same(s.seen) {
		s.seen, s.seenAt = v, time.Now()
	}
	if v.changed || !v.same(s.taken) && time.Since(s.seenAt) < s.quietTime(v) {
		return false
	}
	if len(v.members) > 0 {
		s.taken = v
	}
	return true
}

// quietTime returns how long v must stay unchanged. It needs s.mu.
func (s *fileSource) quietTime(v fileVersion) time.Duration {
	cut, open := s.mayBeCut(v), openForWriting(s.path)
	switch {
	case cut && open:
		return openWriterPause
	case open, cut && !s.renamedIntoPlace(v):
		return writerPause
	case time.Since(v.info.ModTime()).Abs() < settleTime:
		return settleTime
	default:
		return 0
	}
}

// mayBeCut reports whether v lacks a backend that was taken before, or stops inside a line.
// It needs s.mu.
func (s *fileSource) mayBeCut(v fileVersion) bool {
	if len(v.members) == 0 || s.taken.info == nil { // it will be refused, or there is no list to lose
		return false
	}
	listed := make(map[string]bool, len(v.members))
	for _, m := range v.members {
		listed[m.ID] = true
	}
	return !strings.HasSuffix(v.text, "\n") || slices.ContainsFunc(s.taken.members, func(m upstream.Member[*url.URL]) bool { return !listed[m.ID] })
}

// renamedIntoPlace reports whether v is another file than before, and has not been written
// to since its folder last changed. One that was deleted and made again has, unless its only
// write came in the same tick of the kernel's clock, which lasts some milliseconds. It needs s.mu.
func (s *fileSource) renamedIntoPlace(v fileVersion) bool {
	folder, err := os.Stat(filepath.Dir(s.path))
	return err == nil && !os.SameFile(v.info, s.taken.info) && !v.info.ModTime().After(folder.ModTime()) && !s.movedAside()
}

// movedAside reports whether the file that was last taken is now under another name in the
// folder. A rename over it would have deleted it. It needs s.mu.
func (s *fileSource) movedAside() bool {
	if link, err := os.Lstat(s.path); err == nil && link.Mode()&os.ModeSymlink != 0 { // a link's old target may stay
		return false
	}
	entries, _ := os.ReadDir(filepath.Dir(s.path)) // a folder that cannot be listed shows nothing
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		info, err := entry.Info()
		return err == nil && os.SameFile(info, s.taken.info)
	})
}

func readFile(path string) (v fileVersion, err error) {
	before, err := os.Stat(path)
	if err != nil {
		return v, err
	}
	if !before.Mode().IsRegular() {
		return v, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return v, err
	}
	defer file.Close()
	data, readErr := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return v, fmt.Errorf("%s is larger than the limit of 1 MiB", path)
	}
	after, err := file.Stat()
	if err := errors.Join(readErr, err); err != nil {
		return v, err
	}
	return fileVersion{info: after, text: string(data), changed: !after.ModTime().Equal(before.ModTime()) || after.Size() != before.Size()}, nil
}
