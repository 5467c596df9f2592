package discovery_test

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/upstream"
)

func TestFileAsPeopleTypeItReadsLikeTheCleanForm(t *testing.T) {
	t.Parallel()
	const clean = "http://a:80 weight=3\nhttps://[::1]:443 backup\nh2c://10.0.0.1:81 drain\n"
	for name, text := range map[string]string{
		"clean":       clean,
		"CRLF, BOM":   "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":          strings.ReplaceAll(clean, "\n", "\r"),
		"capitals":    strings.ToUpper(clean),
		"no last end": strings.TrimSpace(clean),
		"comments":    "# caf\xe9\n\n" + strings.ReplaceAll(clean, "\n", "# weight=9\n  \n"),
		"spacing":     "\t" + strings.NewReplacer(" ", "\t\u00a0", "=", " = ").Replace(clean),
		"short forms": "a:80/ weight=3\nhttps://[0:0::1]/ backup\nh2c://10.0.0.1:081 weight=0\n",
	} {
		list, err := read(t, discovery.File(saved(t, text)))
		require.NoError(t, err, name)
		assert.Equal(t, []string{"http://a:80 3/0", "https://[::1]:443 1/1", "h2c://10.0.0.1:81 1/0!"}, list, name)
	}
}

func TestFileErrorsNameTheLineAndCause(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"b":                                    "needs a port",
		"b:":                                   "from 1 to 65535",
		"b:65536":                              "from 1 to 65535",
		":80":                                  "the host must be",
		"10.0.0.256:80":                        "the host must be",
		"::1:80":                               "in brackets",
		"ftp://b:21":                           "http, https or h2c",
		"http://b:80/api":                      "no path",
		"http://me:secret@b:80":                `"...@b:80"`,
		"b:80 c:80":                            `unknown option "c:80"`,
		"b:80 backup=false":                    "unknown option",
		"b:80 weight=-1":                       "whole number from 0",
		"b:80 weight=1000000001":               "whole number from 0",
		"b:80 weight 2":                        "must be weight=N",
		"b:80 weight=1 weight=2":               "given twice",
		"b:80 max-in-flight=0":                 "whole number from 1",
		"b:80 max-in-flight=1,000":             "whole number from 1",
		"b:80 max-in-flight=1000000001":        "whole number from 1",
		"b:80 max-in-flight 2":                 "must be max-in-flight=N",
		"b:80 max_conns=2":                     "and max-in-flight=N",
		"b:80 max-in-flight=1 max-in-flight=1": "given twice",
		"HTTP://A/":                            "already on line 1",
	} {
		_, err := read(t, discovery.File(saved(t, "a:80\r\n\r\n"+line)))
		assert.ErrorContains(t, err, "backends.txt: line 3: ", line)
		assert.ErrorContains(t, err, want, line)
	}
}

func TestZoneIsReadAsMeantOrRefused(t *testing.T) {
	t.Parallel()
	for _, zone := range []string{"eu-1a", "EU-1A", `"eu-1a"`, "'eu-1a'"} {
		list, err := discovery.File(saved(t, "a:80 zone="+zone+" weight=3"))(t.Context())
		require.NoError(t, err, zone)
		assert.Equal(t, "eu-1a", list[0].Zone)
		assert.Equal(t, 3, list[0].Weight)
	}
	for _, zone := range []string{"a, weight=3", "a,backup", "a;backup", " weight=3", `""`, `"`, `"eu 1a"`, `"a'`, "“a”"} {
		_, err := read(t, discovery.File(saved(t, "a:80 zone="+zone)))
		assert.ErrorContains(t, err, "must be zone=NAME", zone)
	}
}

func TestFileErrorsShowNoPassword(t *testing.T) {
	t.Parallel()
	for _, line := range []string{
		"http://me:hunter#2@b:80", "http://me:hunter 2@b:80", "b:80 weight=db://me:hunter@b", "b:80 max-in-flight=db://me:hunter@b",
	} {
		_, err := read(t, discovery.File(saved(t, line)))
		require.ErrorContains(t, err, "line 1: ", line)
		assert.NotContains(t, err.Error(), "hunter")
	}
}

func TestLimitInTheFileReachesTheGroupAndFollowsEdits(t *testing.T) {
	t.Parallel()
	path := saved(t, "a:1 Max-In-Flight = 8 weight=2\nb:2\n")
	w := startWatch(t, discovery.Map(discovery.File(path), func(u *url.URL) *url.URL { return u }), upstream.Weighted)
	limits := func() []int { return []int{w.group.Stats()[0].Limit, w.group.Stats()[1].Limit} }
	assert.Equal(t, []int{8, 0}, limits())
	require.NoError(t, os.Rename(saved(t, "a:1 weight=2\nb:2 max-in-flight=3\n"), path))
	require.NoError(t, w.Refresh())
	assert.Equal(t, []int{0, 3}, limits())
}

func TestFileThatIsNoListIsRefused(t *testing.T) {
	t.Parallel()
	var many strings.Builder
	for port := range 10_001 {
		fmt.Fprintf(&many, "a:%d\n", port+1)
	}
	for path, want := range map[string]string{
		saved(t, "# nothing\n"):                "names no backend",
		saved(t, "\xff\xfea\x00:\x008\x00"):    "UTF-16",
		saved(t, many.String()):                "line 10001: more than the limit of 10000",
		saved(t, strings.Repeat("#", 1<<20+1)): "limit of 1 MiB",
		t.TempDir():                            "not a regular file",
	} {
		_, err := read(t, discovery.File(path))
		assert.ErrorContains(t, err, want)
	}
}

func TestWatchFollowsTheFileAndKeepsTheLastGoodList(t *testing.T) {
	t.Parallel()
	path := saved(t, "a:1\n")
	w := startWatch(t, discovery.File(path), upstream.Atomic)
	assert.Equal(t, "a:1", w.ids())
	require.NoError(t, os.WriteFile(path, []byte("a:1\nb:2\n"), 0o600))
	eventually(t, func() bool { return w.ids() == "a:1 b:2" })

	for text, want := range map[string]string{"": "empty", "c": "needs a port", "c:1 weight=2\nd:1": "equal weights"} {
		require.NoError(t, os.Rename(saved(t, text), path))
		require.ErrorContains(t, w.Refresh(), want)
		require.Error(t, w.Refresh())
		assert.Equal(t, 1, w.logged(want), "a lasting failure is reported once")
		assert.Equal(t, "a:1 b:2", w.ids())
	}
	require.NoError(t, os.Rename(saved(t, "c:3\n"), path))
	require.NoError(t, w.Refresh())
	assert.Equal(t, "c:3", w.ids())
	assert.Equal(t, 1, w.logged("good again"))
}
