package discovery_test

import (
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/upstream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// read describes each member as "ID weight/priority", with "!" if it is draining.
func read(t *testing.T, source discovery.Source[*url.URL]) ([]string, error) {
	members, err := source(t.Context())
	var list []string
	for _, m := range members {
		require.Equal(t, m.ID, m.Value.String())
		text := fmt.Sprintf("%s %d/%d", m.ID, max(m.Weight, 1), m.Priority)
		if m.Draining {
			text += "!"
		}
		list = append(list, text)
	}
	return list, err
}

// saved writes a file that looks as if it was saved long ago.
func saved(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "backends.txt")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
	return path
}

// A watch is a group that follows a source.
type watch struct {
	*discovery.Watcher
	group *upstream.Group[*url.URL]

	mu  sync.Mutex
	log strings.Builder
}

func startWatch(t *testing.T, source discovery.Source[*url.URL], policy upstream.Policy) *watch {
	group, err := upstream.New(nil, upstream.Config[*url.URL]{Policy: policy})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, group.Close()) })
	w := &watch{group: group}
	w.Watcher, err = discovery.Watch(t.Context(), group, source, discovery.Config{Interval: 5 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(w, nil))})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, w.Close()) })
	return w
}

func (w *watch) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

func (w *watch) logged(text string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Count(w.log.String(), text)
}

func (w *watch) ids() string {
	var ids []string
	for _, s := range w.group.Stats() {
		ids = append(ids, strings.TrimPrefix(s.ID, "http://"))
	}
	return strings.Join(ids, " ")
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 20*time.Second, time.Millisecond)
}
