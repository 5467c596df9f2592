package discovery_test

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/internal/testrig/dnstest"
)

const twoBackends = "a:1\nb:2 drain\n"

var both = []string{"http://a:1 1/0", "http://b:2 1/0!"}

// withFile runs test under paused time, with a source that has read twoBackends.
func withFile(t *testing.T, test func(t *testing.T, path string, source discovery.Source[*url.URL])) {
	synctest.Test(t, func(t *testing.T) {
		path := saved(t, twoBackends)
		source := discovery.File(path)
		_, err := read(t, source)
		require.NoError(t, err)
		test(t, path, source)
	})
}

func write(t *testing.T, path, text string) {
	assert.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func TestFileIsNotReadWhileItsWriterPauses(t *testing.T) {
	t.Parallel()
	for cut := 1; cut < len(twoBackends); cut++ {
		withFile(t, func(t *testing.T, path string, source discovery.Source[*url.URL]) {
			write(t, path, twoBackends[:cut])
			defer time.AfterFunc(1900*time.Millisecond, func() { write(t, path, twoBackends) }).Stop()
			if list, err := read(t, source); err == nil {
				assert.Equal(t, both, list, "cut after %q", twoBackends[:cut])
			}
		})
	}
}

func TestFileThatIsMadeAgainIsNotTakenForARenamedOne(t *testing.T) {
	t.Parallel()
	withFile(t, func(t *testing.T, path string, source discovery.Source[*url.URL]) {
		require.NoError(t, os.Rename(path, path+".old"))
		write(t, path, "a:1\n")
		require.NoError(t, os.Chtimes(filepath.Dir(path), time.Time{}, time.Unix(1e9, 0))) // the line came a while after the file
		defer time.AfterFunc(time.Second, func() { write(t, path, twoBackends) }).Stop()
		list, err := read(t, source)
		require.NoError(t, err)
		assert.Equal(t, both, list)
	})
}

func TestFileThatWasMovedAsideIsNotTakenForARenamedOne(t *testing.T) {
	t.Parallel()
	withFile(t, func(t *testing.T, path string, source discovery.Source[*url.URL]) {
		require.NoError(t, os.Rename(path, path+".old"))
		write(t, path, "a:1\n")
		write(t, path+".log", "") // now the folder is no older than the file, as after a rename
		defer time.AfterFunc(time.Second, func() { write(t, path, twoBackends) }).Stop()
		list, err := read(t, source)
		require.NoError(t, err)
		assert.Equal(t, both, list)
	})
}

func TestFileIsNotReadWhileItsWriterHasItOpen(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells who has a file open")
	}
	withFile(t, func(t *testing.T, path string, source discovery.Source[*url.URL]) {
		file, err := os.Create(path)
		require.NoError(t, err)
		defer file.Close()
		_, err = file.WriteString("a:1\n")
		require.NoError(t, err)
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second)
		defer cancel()
		_, err = source(ctx)
		require.ErrorContains(t, err, "still being written")

		list, err := read(t, source)
		require.NoError(t, err)
		assert.Equal(t, both[:1], list, "a program may keep the file open for good")
		assert.Equal(t, time.Minute, time.Since(began))
	})
}

func TestFinishedFileIsReadPromptly(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		text    string
		renamed bool
		members int
		wait    time.Duration
	}{
		"removal by a rename":   {"a:1\n", true, 1, 0},
		"removal by an editor":  {"a:1\n", false, 1, 2 * time.Second},
		"addition by an editor": {twoBackends + "c:3\n", false, 3, 0},
		"drain by an editor":    {"a:1 drain\nb:2\n", false, 2, 0},
	} {
		withFile(t, func(t *testing.T, path string, source discovery.Source[*url.URL]) {
			if c.renamed {
				require.NoError(t, os.Rename(saved(t, c.text), path))
			} else {
				write(t, path, c.text)
			}
			began := time.Now()
			list, err := read(t, source)
			require.NoError(t, err, name)
			assert.Len(t, list, c.members, name)
			assert.Equal(t, c.wait, time.Since(began), name)
		})
	}
}

func TestHalfADNSAnswerIsNoShorterList(t *testing.T) {
	t.Parallel()
	v4, v6 := dnstest.IP("127.0.0.2"), dnstest.IP("::1")
	for name, half := range map[string][]dnstest.Record{
		"A fails":         {dnstest.Fails(v4, dnstest.ServerFailure), v6},
		"AAAA fails":      {v4, dnstest.Fails(v6, dnstest.ServerFailure)},
		"A is refused":    {dnstest.Fails(v4, dnstest.Refused), v6},
		"AAAA is refused": {v4, dnstest.Fails(v6, dnstest.Refused)},
	} {
		dns := dnstest.Start(t)
		resolver := dns.Resolver()
		dns.Set("a.test.", v4, v6)
		dns.Set("b.test.", dnstest.IP("127.0.0.3"))
		dns.Set("_api._tcp.test.", dnstest.SRV(1, 1, 80, "a.test."), dnstest.SRV(1, 1, 80, "b.test."))
		plain, srv := discovery.DNS("a.test.:80", resolver), discovery.SRV("_api._tcp.test.", resolver)
		_, err := read(t, plain)
		require.NoError(t, err)
		whole, err := read(t, srv)
		require.NoError(t, err)

		dns.Set("a.test.", half...)
		_, err = read(t, plain)
		assert.Error(t, err, name)
		list, err := read(t, srv)
		require.NoError(t, err, name)
		assert.Equal(t, whole, list, name)

		for _, left := range []dnstest.Record{v4, v6} {
			dns.Set("a.test.", left)
			list, err = read(t, plain)
			require.NoError(t, err, name)
			assert.Len(t, list, 1, "a family that has really gone is removed")
		}
		assert.False(t, resolver.StrictErrors, "the caller's resolver is not changed")
	}
}

func TestServerThatAlwaysRefusesIPv6QuestionsCanBeUsed(t *testing.T) {
	t.Parallel()
	dns := dnstest.Start(t)
	dns.Set("a.test.", dnstest.IP("127.0.0.2"), dnstest.Fails(dnstest.IP("::1"), dnstest.Refused))
	list, err := read(t, discovery.DNS("a.test.:80", dns.Resolver()))
	require.NoError(t, err)
	assert.Len(t, list, 1)
}
