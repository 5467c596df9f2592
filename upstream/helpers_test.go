package upstream_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/testrig/lighter"
	"github.com/rota/rota/upstream"
)

type (
	group  = upstream.Group[string]
	config = upstream.Config[string]
	member = upstream.Member[string]
	lease  = upstream.Lease[string]
	node   = upstream.Node[string]
)

const ms = time.Millisecond

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// members makes one member for each letter, with the letter as ID and value.
func members(letters string) []member {
	var list []member
	for id := range strings.SplitSeq(letters, "") {
		list = append(list, member{ID: id, Value: id})
	}
	return list
}

// numbered makes n members, with their numbers as IDs and values.
func numbered(n int) []member {
	list := make([]member, n)
	for i := range list {
		list[i] = member{ID: strconv.Itoa(i), Value: strconv.Itoa(i)}
	}
	return list
}

// A rig is a group under test.
type rig struct {
	*group
	t *testing.T
}

func open(t *testing.T, list []member, cfg config) rig {
	t.Helper()
	g, err := upstream.New(list, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, g.Close()) })
	return rig{g, t}
}

// underEach runs a test in simulated time under the given policies, or else
// under all of them and a user's own picker.
func underEach(t *testing.T, test func(*testing.T, config), policies ...upstream.Policy) {
	run := func(name string, cfg config) {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, cfg) }) })
	}
	if len(policies) == 0 {
		if policies = upstream.Policies(); lighter.On() { // one of each kind
			policies = []upstream.Policy{upstream.Weighted, upstream.PeakEWMA, upstream.Rendezvous}
		}
		run("own", config{NewPicker: func() rota.Picker[*node] { return rota.NewAtomic[*node](nil) }})
	}
	for _, policy := range policies {
		run(string(policy), config{Policy: policy})
	}
}

func (r rig) acquire(key rota.Key) lease {
	l, err := r.TryAcquire(key)
	if err != nil {
		require.NoError(r.t, err)
	}
	return l
}

// on returns a lease on one member, cancelling those on others.
func (r rig) on(id string) lease {
	r.t.Helper()
	var others []lease
	defer func() {
		for _, l := range others {
			l.Done(upstream.Canceled)
		}
	}()
	for range 10_000 {
		l := r.acquire(rota.NoKey)
		if l.Value() == id {
			return l
		}
		l.Exempt()
		others = append(others, l)
	}
	r.t.Fatalf("%s is never picked", id)
	return lease{}
}

// eject ends attempts on a member with o, and lets the others succeed, until it is ejected.
func (r rig) eject(id string, o upstream.Outcome) {
	r.t.Helper()
	for i := 0; r.stat(id).State != upstream.Ejected; i++ {
		require.Less(r.t, i, 40, "%s was not ejected", id)
		var others []lease
		l := r.acquire(rota.NoKey)
		for ; l.Value() != id; l = r.acquire(rota.NoKey) {
			require.Less(r.t, len(others), 10_000, "%s is never picked", id)
			l.Exempt()
			others = append(others, l) // held, so that load sends work to id
		}
		for _, other := range others {
			other.Done(upstream.Success)
		}
		l.Done(o)
	}
}

// shares counts where n successful attempts go, one after another.
func (r rig) shares(n int) map[string]int {
	counts := map[string]int{}
	for range n {
		l := r.acquire(rota.NoKey)
		counts[l.Value()]++
		l.Done(upstream.Success)
	}
	return counts
}

func (r rig) stat(id string) upstream.Stats {
	for _, s := range r.Stats() {
		if s.ID == id {
			return s
		}
	}
	return upstream.Stats{}
}

func (r rig) inFlight() (total int) {
	for _, s := range r.Stats() {
		total += s.InFlight
	}
	return total
}

func (r rig) ejections() (total uint64) {
	for _, s := range r.Stats() {
		total += s.Ejections
	}
	return total
}

// A behaviour is how a member answers.
type behaviour struct {
	after   time.Duration
	outcome upstream.Outcome
}

// traffic starts an attempt at each interval, waits for them all, and counts
// where they went. Members not in odd behave as usual.
func (r rig) traffic(n int, interval time.Duration, usual behaviour, odd map[string]behaviour) map[string]int {
	counts := map[string]int{}
	var wg sync.WaitGroup
	for range n {
		l := r.acquire(rota.NoKey)
		counts[l.Value()]++
		b, ok := odd[l.Value()]
		if !ok {
			b = usual
		}
		wg.Go(func() {
			time.Sleep(b.after)
			l.Done(b.outcome)
		})
		time.Sleep(interval)
	}
	wg.Wait()
	return counts
}

// An eventLog collects a group's events as "A healthy>ejected".
type eventLog struct {
	mu     sync.Mutex
	events []string
}

func (e *eventLog) add(event upstream.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.events = append(e.events, event.ID+" "+event.From.String()+">"+event.To.String())
}

func (e *eventLog) take() []string {
	synctest.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	events := e.events
	e.events = nil
	return events
}
