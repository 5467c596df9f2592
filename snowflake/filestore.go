package snowflake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// A FileStore is a [Store] in a directory on a local disk, which the processes of
// one host may share. A process may be killed at any point, or the power cut.
//
// It knows nothing of other hosts. It gives out new workers from a random number on, so
// two hosts share a worker only by chance. To rule that out, give each its own datacenter.
//
// Each space is a directory, and each record a file in it that ends in ".record".
type FileStore struct {
	dir   string
	first uint64
}

// firstWorker is where the search for an unused worker starts, modulo their number.
func (s *FileStore) firstWorker() uint64 { return s.first }

const recordSuffix = ".record"

// NewFileStore opens a directory, and makes it if need be.
func NewFileStore(dir string) (*FileStore, error) {
	if dir == "" {
		return nil, errors.New("snowflake: the store's directory has no name")
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = makeDirs(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("snowflake: opening the store: %w", err)
	}
	return &FileStore{dir, rand.Uint64()}, nil
}

// Load implements [Store].
func (s *FileStore) Load(ctx context.Context, space string) (map[string][]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	dir, records := filepath.Join(s.dir, fileName(space)), map[string][]byte{}
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(s.dir) // a store that has gone is not an empty one
	}
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		name, isRecord := strings.CutSuffix(file.Name(), recordSuffix)
		if key, _ := url.PathUnescape(name); isRecord && name == fileName(key) {
			if records[key], err = os.ReadFile(filepath.Join(dir, file.Name())); err != nil {
				return nil, err
			}
		}
	}
	return records, nil
}

// CompareAndSwap implements [Store].
func (s *FileStore) CompareAndSwap(ctx context.Context, space, key string, old, next []byte) (bool, error) {
	dir := filepath.Join(s.dir, fileName(space))
	if old == nil {
		if err := makeDir(dir); err != nil {
			return false, err
		}
	}
	// The lock is the record's own, so a paused process holds up only that one.
	path := filepath.Join(dir, fileName(key))
	lock := flock.New(path+".lock", flock.SetPermissions(0o666))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		if _, gone := os.Stat(s.dir); gone == nil && errors.Is(err, fs.ErrNotExist) {
			return false, nil // the space is absent, and so is the record
		}
		return false, err
	}
	current, err := os.ReadFile(path + recordSuffix)
	absent := errors.Is(err, fs.ErrNotExist)
	if err != nil && !absent {
		return false, err
	}
	if absent != (old == nil) || !bytes.Equal(current, old) {
		return false, nil
	}
	if err := writeSynced(path+".new", next); err != nil {
		return false, err
	}
	if err := os.Rename(path+".new", path+recordSuffix); err != nil {
		return false, err
	}
	err = syncDir(dir)
	return err == nil, err
}

// fileName escapes capitals too, since many file systems ignore letter case.
func fileName(name string) string {
	var escaped []byte
	for _, c := range []byte(name) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' {
			escaped = append(escaped, c)
		} else {
			escaped = fmt.Appendf(escaped, "%%%02x", c)
		}
	}
	return string(escaped)
}

func writeSynced(path string, data []byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

func makeDirs(dir string) error {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a directory", dir)
	} else if !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return err
	}
	if err := makeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	return makeDir(dir)
}

// makeDir syncs even if the directory is there, since its maker may have died first.
func makeDir(dir string) error {
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(dir))
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
