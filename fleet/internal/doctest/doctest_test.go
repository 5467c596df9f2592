// Package doctest checks the project's Markdown pages. It is in this module because
// their snippets use its packages too.
package doctest

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// surroundings are what a snippet may take for granted.
const surroundings = `package snippets

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/rota/rota"
	"github.com/rota/rota/connpool"
	"github.com/rota/rota/discovery"
	"github.com/rota/rota/fleet/rediscursor"
	"github.com/rota/rota/fleet/redislock"
	"github.com/rota/rota/fleet/rotaprom"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/snowflake/segment"
	"github.com/rota/rota/upstream"
)

var (
	ctx       context.Context
	client    redis.UniversalClient
	ids       *snowflake.Generator
	members   []upstream.Member[string]
	store     snowflake.Store
	transport *rotahttp.Transport
	ping      func(context.Context, net.Conn) error
	refresh   func(context.Context, int64) error
	send      func(context.Context, string) error
)
`

func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"../../../*.md", "../../../docs/*.md"} {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Skip("the pages are only in a checkout")
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			texts[path] = string(text)
		}
	}
	return texts
}

// goOn runs the go command on a program. It uses the workspace, since the pages use every module.
func goOn(t *testing.T, program string, args ...string) string {
	file := filepath.Join(t.TempDir(), "main.go")
	require.NoError(t, os.WriteFile(file, []byte(program), 0o600))
	cmd := exec.Command("go", append(args, file)...)
	cmd.Env = append(os.Environ(), "GOWORK=")
	output, _ := cmd.CombinedOutput()
	return regexp.MustCompile(`(?m)^go: downloading .*\n`).ReplaceAllString(string(output), "")
}

func TestReadmesPrograms(t *testing.T) {
	t.Parallel()
	programs := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(pages(t)["../../../README.md"], -1)
	wants := []string{`^(a \d{15,}\nb \d{15,}\n){2}$`, `^(200 OK\n){4}$`, `"db0": failed to connect`}
	require.Len(t, programs, len(wants))
	for i, want := range wants {
		program := strings.Replace(programs[i][1], "os.Args[1:]", `[]string{"host=" + os.TempDir() + "/none"}`, 1)
		assert.Regexp(t, want, goOn(t, program, "run"))
	}
}

// An excerpt is from the program that the page links to next.
func TestExcerptsMatchTheirPrograms(t *testing.T) {
	t.Parallel()
	excerpts := regexp.MustCompile("(?s)```go excerpt\n(.*?)```.*?\\]\\((.*?)\\)").FindAllStringSubmatch(strings.Join(slices.Collect(maps.Values(pages(t))), ""), -1)
	require.NotEmpty(t, excerpts)
	for _, excerpt := range excerpts {
		program, err := os.ReadFile(filepath.Join("../../../docs", excerpt[2]))
		require.NoError(t, err)
		unindented := regexp.MustCompile(`(?m)^\t+`)
		assert.Contains(t, unindented.ReplaceAllString(string(program), ""), unindented.ReplaceAllString(excerpt[1], ""))
	}
}

func TestSnippetsCompile(t *testing.T) {
	t.Parallel()
	program := surroundings
	for path, text := range pages(t) {
		for _, at := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatchIndex(text, -1) {
			if strings.HasPrefix(text[at[2]:], "package main") {
				continue // the tests of the README have it
			}
			program += fmt.Sprintf("func _() error {\n//line %s:%d\n%s\nreturn nil\n}\n", filepath.Base(path), 1+strings.Count(text[:at[2]], "\n"), text[at[2]:at[3]])
		}
	}
	output := goOn(t, program, "build", "-gcflags=-e")
	// A snippet may end with results that it leaves to the reader.
	allowed := regexp.MustCompile(`(?m)^(# |.*declared and not used).*\n`)
	assert.Empty(t, allowed.ReplaceAllString(output, ""))
	assert.Contains(t, output, "declared and not used", "the compiler got that far")
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	for path, text := range pages(t) {
		text = regexp.MustCompile("(?s)```.*?```").ReplaceAllString(text, "") // a generic call looks like a link
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, path)
			if link[2] != "" {
				page, _ := os.ReadFile(target)
				assert.True(t, strings.Contains(strings.ToLower(string(page)), "# "+strings.ReplaceAll(link[2], "-", " ")+"\n"), "%s: %s", path, link[0])
			}
		}
	}
}
