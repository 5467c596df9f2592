package upstream_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

var (
	quick = behaviour{5 * ms, upstream.Success}
	hung  = behaviour{time.Second, upstream.Canceled}
)

func TestSilentMemberIsEjectedWithoutATimeout(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		for _, patience := range []time.Duration{20 * ms, time.Hour} {
			g := open(t, members("ABCD"), cfg)
			counts := g.traffic(600, 5*ms, quick, map[string]behaviour{"B": {patience, upstream.Canceled}})
			assert.LessOrEqual(t, counts["B"], 28, "clients wait %v", patience)
			assert.Equal(t, g.stat("B").Ejections, g.ejections())
		}
	})
}

func TestSilentMemberCostsOneRequestOnEachReturn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{})
		odd := map[string]behaviour{"B": hung}
		first := g.traffic(600, 5*ms, quick, odd)["B"]
		assert.LessOrEqual(t, first, 15)
		assert.Contains(t, g.stat("B").Reason, "no answer for")
		assert.Equal(t, 2, g.traffic(3000, 5*ms, quick, odd)["B"])

		time.Sleep(30 * time.Second)
		assert.InDelta(t, 100, g.traffic(400, 5*ms, quick, nil)["B"], 2)
	})
}

func TestSilenceIsFoundAtLowTrafficToo(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABC"), config{Ejection: upstream.Ejection{Base: time.Hour}})
		assert.Equal(t, 3, g.traffic(60, 2*time.Second, quick, map[string]behaviour{"B": hung})["B"])
	})
}

func TestLateAnswerEndsAnEjectionForSilence(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{})
		g.traffic(100, 5*ms, quick, map[string]behaviour{"B": {time.Second, upstream.Success}})
		assert.EqualValues(t, 1, g.ejections())
		assert.Equal(t, upstream.Probing, g.stat("B").State)
	})
}

func TestUniformlySlowWorkIsNotSilence(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		g := open(t, members("ABCD"), cfg)
		g.traffic(200, 5*ms, quick, nil)
		g.traffic(1000, 10*ms, behaviour{3 * time.Second, upstream.Success}, map[string]behaviour{"B": {4 * time.Second, upstream.Success}})
		assert.Zero(t, g.ejections())
	})
}

func TestClientsHangingUpOnEveryoneIsNotSilence(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		g := open(t, members("ABCD"), cfg)
		g.traffic(40, 5*ms, quick, nil)
		g.traffic(100, ms, hung, nil)
		time.Sleep(time.Minute)
		g.traffic(100, time.Second, quick, nil)
		assert.Zero(t, g.ejections())
	})
}

func TestStreamsAndExemptLeasesAreNotSilence(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		treat func(lease)
		want  uint64
	}{
		"stream":          {lease.Responded, 0},
		"long poll":       {lease.Exempt, 0},
		"finished upload": {func(l lease) { l.Exempt(); l.Expect() }, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := open(t, members("AB"), config{})
			for range 400 {
				l := g.acquire(rota.NoKey)
				time.Sleep(5 * ms)
				if l.Value() == "A" {
					tc.treat(l)
				} else {
					l.Done(upstream.Success)
				}
			}
			assert.Equal(t, tc.want, g.ejections(), name)
		})
	}
}

func TestLatencyLeavesOutUploadsAndStreams(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("A"), config{})
		l := g.acquire(rota.NoKey)
		l.Exempt()
		time.Sleep(time.Minute)
		l.Expect()
		time.Sleep(3 * ms)
		l.Responded()
		time.Sleep(time.Minute)
		l.Responded()
		l.Done(upstream.Success)
		assert.Equal(t, 3*ms, g.stat("A").Latency)
	})
}

func TestHungPrimaryFailsOverToItsBackup(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		g := open(t, []member{{ID: "A", Value: "A"}, {ID: "B", Value: "B", Priority: 1}}, cfg)
		assert.Zero(t, g.traffic(100, 10*ms, quick, nil)["B"])
		assert.Less(t, g.traffic(600, 100*ms, quick, map[string]behaviour{"A": hung})["A"], 30)
	})
}

func TestClientsThatHangUpAtOnceEjectNobody(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g, random := open(t, members("ABCD"), config{}), rand.New(rand.NewPCG(1, 2))
		for range 3000 {
			b := quick
			if random.Float64() < 0.3 {
				b = behaviour{ms, upstream.Canceled}
			}
			g.traffic(1, 100*ms, b, nil)
		}
		assert.Zero(t, g.ejections())
	})
}

func TestMistakenSilenceDoesNotLengthenTheNextEjection(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := open(t, members("ABCD"), config{})
		for range 4 {
			g.traffic(100, 5*ms, quick, map[string]behaviour{"B": {time.Second, upstream.Success}})
			g.traffic(400, 5*ms, quick, nil)
		}
		g.eject("B", upstream.Failure)
		time.Sleep(6 * time.Second)
		assert.EqualValues(t, 5, g.ejections())
		assert.Equal(t, upstream.Probing, g.stat("B").State)
	})
}

func TestMemberThatAnsweredInMicrosecondsIsStillFoundSilent(t *testing.T) {
	t.Parallel()
	underEach(t, func(t *testing.T, cfg config) {
		g, brisk := open(t, members("ABCD"), cfg), behaviour{5 * time.Microsecond, upstream.Success}
		g.traffic(1000, 10*time.Microsecond, brisk, nil)
		odd := map[string]behaviour{"B": hung}
		lost := g.traffic(20, 10*time.Microsecond, brisk, odd)["B"] + g.traffic(600, 5*ms, brisk, odd)["B"]
		assert.LessOrEqual(t, lost, 36)
	})
}
