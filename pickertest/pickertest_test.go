package pickertest

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
)

// A faulty picker is a sound round robin, except for its one fault.
type faulty struct {
	fault string
	mu    sync.Mutex
	nodes []string
	next  int
}

func withFault(fault string) func([]string) rota.Picker[string] {
	return func(nodes []string) rota.Picker[string] {
		p := &faulty{fault: fault}
		p.Update(nodes)
		return p
	}
}

func (p *faulty) Update(nodes []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch p.fault {
	case "keeps the slice":
		p.nodes = nodes
		return
	case "sorts the slice":
		slices.Sort(nodes)
	case "stale at the same length":
		if len(nodes) == len(p.nodes) {
			return
		}
	case "ignores an empty list":
		if len(nodes) == 0 {
			return
		}
	case "restarts":
		p.next = 0
	}
	p.nodes = slices.Clone(nodes)
}

func (p *faulty) Pick(key rota.Key) (string, error) {
	if p.fault != "races" {
		p.mu.Lock()
		defer p.mu.Unlock()
	}
	nodes := p.nodes
	if len(nodes) == 0 && p.fault != "panics" {
		return "", rota.ErrNoNodes
	}
	turn := p.next
	p.next++
	switch hash, _ := key.Hash(); p.fault {
	case "skips the last":
		turn %= max(len(nodes)-1, 1)
	case "counts in a byte":
		turn %= 256
	case "two turns each":
		turn /= 2
	case "one node for NoKey":
		turn = int(hash >> 40)
	}
	return nodes[turn%len(nodes)], nil
}

// readsTwice takes the length from one load of its list, and the node from another.
type readsTwice struct{ nodes atomic.Pointer[[]string] }

func (p *readsTwice) Update(nodes []string) { p.nodes.Store(new(slices.Clone(nodes))) }

func (p *readsTwice) Pick(rota.Key) (string, error) {
	i := rand.IntN(len(*p.nodes.Load()))
	return (*p.nodes.Load())[i], nil
}

func TestPickThatReadsItsListTwiceIsFound(t *testing.T) {
	if runtime.GOMAXPROCS(0) == 1 {
		t.Skip("it needs two cores")
	}
	// On a busy machine, one run may not have both cores at once.
	assert.Eventually(t, func() bool { return new(subject).flipsUnderPicks(new(readsTwice)) != nil }, time.Minute, time.Millisecond)
}

func TestEachFaultFailsItsCheck(t *testing.T) {
	hash := func(nodes []string) rota.Picker[string] { return rota.NewHash(nodes) }
	for _, c := range []struct {
		newPicker func([]string) rota.Picker[string]
		option    Option
		check     string
	}{
		{withFault("keeps the slice"), nil, "CallersSlice"},
		{withFault("sorts the slice"), nil, "CallersSlice"},
		{withFault("stale at the same length"), nil, "UpdateReplacesTheList"},
		{withFault("ignores an empty list"), nil, "EmptyList"},
		{withFault("ignores an empty list"), nil, "ConcurrentUse"},
		{withFault("panics"), nil, "EmptyList"},
		{withFault("restarts"), nil, "UpdateKeepsTheRotation"},
		{withFault("skips the last"), nil, "EveryNodeGetsWork"},
		{withFault("counts in a byte"), nil, "EveryNodeGetsWork"},
		{withFault("one node for NoKey"), nil, "EveryNodeGetsWork"},
		{withFault("two turns each"), ExactTurns(), "ExactTurns"},
		{withFault(""), Weights(func(node string) int { return 1 + int(node[len(node)-1])%2 }), "Weights"},
		{withFault(""), StableKeys(), "StableKeys"},
		{withFault("skips the last"), StableKeys(), "KeysSpread"},
		{hash, FewMoves(), "FewMoves"},
	} {
		s := &subject{newPicker: c.newPicker}
		if c.option != nil {
			c.option(s)
		}
		checks := s.checks()
		assert.Error(t, guarded(checks[slices.IndexFunc(checks, func(k check) bool { return k.name == c.check })].run), c.check)
	}
}

func TestSoundPickerPasses(t *testing.T) {
	Run(t, withFault(os.Getenv("PICKERTEST_FAULT")), ExactTurns())
}

func TestRaceIsFound(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("it needs -race")
	}
	cmd := exec.Command(os.Args[0], "-test.run=TestSoundPickerPasses/ConcurrentUse")
	cmd.Env = append(os.Environ(), "PICKERTEST_FAULT=races")
	output, err := cmd.CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "DATA RACE")
}

func TestUsersBuildGetsNoTestLibrary(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").Output()
	require.NoError(t, err)
	modules := slices.Compact(slices.Sorted(strings.FieldsSeq(string(output))))
	assert.Subset(t, []string{"github.com/cespare/xxhash/v2", "github.com/rota/rota", "golang.org/x/sys"}, modules) // the last only on amd64
	assert.NotEmpty(t, modules)
}
