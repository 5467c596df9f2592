package faulttest

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// buildIssuer compiles the issuer, if asked from a generator that does not check its ceiling.
func buildIssuer(t *testing.T, withoutCheck bool) string {
	dir := t.TempDir()
	args := []string{"build", "-o", dir}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if withoutCheck {
		original, err := filepath.Abs("../../../snowflake/generator.go")
		require.NoError(t, err)
		source, err := os.ReadFile(original)
		require.NoError(t, err)
		check, edited, overlay := []byte("if tick > grant.ceiling {"), filepath.Join(dir, "generator.go"), filepath.Join(dir, "overlay.json")
		require.Equal(t, 1, bytes.Count(source, check))
		require.NoError(t, os.WriteFile(edited, bytes.Replace(source, check, []byte("if false {"), 1), 0o600))
		replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: edited}})
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(overlay, replacements, 0o600))
		args = append(args, "-overlay", overlay)
	}
	output, err := exec.Command("go", append(args, "./issuer")...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return filepath.Join(dir, "issuer")
}

// A fleet is some issuers on one store, and every ID that they have printed.
type fleet struct {
	t              *testing.T
	program, space string
	backing        backing
	random         *mathrand.Rand
	issuers        [3]*issuer

	issued atomic.Int64
	mu     sync.Mutex
	runs   [][2]int64
}

type issuer struct {
	cmd    *exec.Cmd
	skew   io.Writer
	issued atomic.Int64
	kill   func()
}

func newFleet(t *testing.T, program string, b backing) *fleet {
	f := &fleet{t: t, program: program, space: rand.Text(), backing: b, random: mathrand.New(mathrand.NewPCG(1, 2))}
	for i := range f.issuers {
		f.issuers[i] = f.start(0)
	}
	f.awaitIDs(f.issuers[:]...)
	return f
}

func (f *fleet) start(skew time.Duration) *issuer {
	p := &issuer{cmd: exec.Command(f.program, f.backing.kind, f.backing.address, f.space, skew.String())}
	var log bytes.Buffer
	p.cmd.Stderr = &log
	output, err := p.cmd.StdoutPipe()
	require.NoError(f.t, err)
	p.skew, err = p.cmd.StdinPipe()
	require.NoError(f.t, err)
	require.NoError(f.t, p.cmd.Start())
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			var run [2]int64
			_, err := fmt.Sscan(lines.Text(), &run[0], &run[1])
			assert.NoError(f.t, err)
			f.mu.Lock()
			f.runs = append(f.runs, run)
			f.mu.Unlock()
			p.issued.Add(run[1] - run[0] + 1)
			f.issued.Add(run[1] - run[0] + 1)
		}
	})
	p.kill = sync.OnceFunc(func() {
		_ = p.cmd.Process.Kill()
		reading.Wait()
		assert.ErrorContains(f.t, p.cmd.Wait(), "killed", "%s", &log)
		assert.NotContains(f.t, log.String(), "DATA RACE")
	})
	f.t.Cleanup(p.kill)
	return p
}

// awaitIDs waits until each issuer has made a good many more.
func (f *fleet) awaitIDs(issuers ...*issuer) {
	f.t.Helper()
	for _, p := range issuers {
		want := p.issued.Load() + 100_000
		require.Eventually(f.t, func() bool { return p.issued.Load() >= want }, time.Minute, 5*time.Millisecond)
	}
}

// suffer puts the fleet through every kind of fault, and sees it recover.
func (f *fleet) suffer() {
	const pastAGrant = 600 * time.Millisecond
	skew := func(sign time.Duration) time.Duration {
		return sign * time.Duration(200+f.random.IntN(800)) * time.Millisecond
	}
	for i, sign := range []time.Duration{-1, 1} {
		f.issuers[i].kill()
		f.issuers[i] = f.start(skew(sign))
		f.awaitIDs(f.issuers[i])
		fmt.Fprintln(f.issuers[i].skew, skew(-sign))
	}
	f.awaitIDs(f.issuers[:]...)

	// Sleepers lose their workers, and wake with no store to tell them so.
	for _, p := range f.issuers {
		require.NoError(f.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	}
	time.Sleep(pastAGrant)
	heirs := []*issuer{f.start(0), f.start(0)}
	f.awaitIDs(heirs...)
	f.backing.kill()
	for _, p := range f.issuers {
		require.NoError(f.t, p.cmd.Process.Signal(syscall.SIGCONT))
	}
	time.Sleep(pastAGrant)
	f.backing.start()
	f.awaitIDs(append(heirs, f.issuers[:]...)...)
	for _, p := range heirs {
		p.kill()
	}
}

func (f *fleet) duplicates() (count int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	slices.SortFunc(f.runs, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	var highest int64
	for _, run := range f.runs {
		count += max(min(highest, run[1])-run[0]+1, 0)
		highest = max(highest, run[1])
	}
	return count
}
