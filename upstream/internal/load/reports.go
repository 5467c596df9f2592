package load

import (
	"math"
	"sync/atomic"

	"github.com/rota/rota/internal/base/cacheline"
)

// A Report is what one member last said that it holds for other callers, or of its utilization.
type Report struct {
	// word has the figure as a float32, and above it the group's picks at that time.
	word atomic.Uint64
	ever atomic.Bool
}

// Ever reports whether the member has sent any report.
func (r *Report) Ever() bool { return r.ever.Load() }

func (r *Report) value() float32 { return math.Float32frombits(uint32(r.word.Load())) }

func (r *Report) markHeard() {
	if !r.ever.Load() {
		r.ever.Store(true)
	}
}

// Reports is what a group knows of all reports. A report grows old as other callers make their
// picks, and they are taken to do so as fast as this group. So time is counted in picks.
type Reports struct {
	inUse atomic.Bool
	_     cacheline.Pad
	picks atomic.Uint32
	// means has two moving averages over recent reports, each a float32: of their counts, and
	// above it of the other leases that waited for the same member's answer.
	means   atomic.Uint64
	latency Stamp // of the members that made them
	_       cacheline.Pad
}

const (
	// The averages span this many reports, which is a little more than one from each member of a scan.
	reportsInMean = 32
	// One report is believed up to this many times what was known before. Chance seldom makes
	// a queue longer: if queues are geometric, about one in e⁴, or 55.
	believedRatio = 4
	// A member that fails counts as this many times as busy as the mean, so that most others beat it.
	failedRatio = 2
)

// Hear records a report, within limits that make a false one harmless. Calls that race may
// lose a sample of the averages.
//
// A high count is believed in steps, as the member repeats it. The mean takes only the first
// step, or one busy member would make every member with an old report look busy.
func (g *Reports) Hear(r *Report, others int, m *Meter) {
	mean, waiting := g.loadMeans()
	latency, usual, count := m.Latency(), g.latency.Get(), float32(others)
	if usual == 0 {
		usual = latency
	}
	if usual += (latency - usual) / reportsInMean; latency > 2*usual && usual > 0 { // a slow member is not believed to be idle
		count = max(count, mean*float32(latency)/float32(usual))
	}
	g.latency.Set(usual)
	limit := believedRatio * (mean + 1)
	if count > limit {
		count = min(count, max(limit, believedRatio*(r.value()+1)))
	}
	besides := max(m.Waiting()-1, 0) // the lease that brought the report
	g.storeMeans(moveMean(mean, min(count, limit)), moveMean(waiting, float32(besides)))
	g.set(r, count)
	r.markHeard()
}

func moveMean(mean, sample float32) float32 {
	if mean += (sample - mean) * (1.0 / reportsInMean); mean < 1e-3 {
		return 0 // an idle member can then end a scan
	}
	return mean
}

// AssumeBusy makes a member look busy after an attempt that it failed or left unanswered. One
// that fails at once truly is idle, and would take the work of every caller.
func (g *Reports) AssumeBusy(r *Report) {
	mean, _ := g.loadMeans()
	g.raise(r, failedRatio*(mean+1))
}

// raise keeps a higher report, since a failure is no sign that the member has less work than it said.
func (g *Reports) raise(r *Report, value float32) {
	if r.Ever() {
		value = max(value, r.value())
	}
	g.set(r, value)
}

func (g *Reports) loadMeans() (reported, waiting float32) {
	means := g.means.Load()
	return math.Float32frombits(uint32(means)), math.Float32frombits(uint32(means >> 32))
}

func (g *Reports) storeMeans(reported, waiting float32) {
	g.means.Store(uint64(math.Float32bits(waiting))<<32 | uint64(math.Float32bits(reported)))
}

func (g *Reports) set(r *Report, value float32) {
	r.word.Store(uint64(g.picks.Load())<<32 | uint64(math.Float32bits(value)))
	if !g.inUse.Load() {
		g.inUse.Store(true)
	}
}

// A round is one pick for each member. A report fades toward the mean by a factor of e in three
// rounds plus the time of one answer. If it faded before an answer could replace it, a busy
// member would be filled up again each time. By Little's law, an answer takes as many rounds as
// a member has leases waiting.
//
// fading has what is left of a report in steps of a sixteenth of that time, and ends with 0.
const fadingRounds, fadingSteps = 3, 16

var fading = func() (left [128]float32) {
	for i := range len(left) - 1 {
		left[i] = float32(math.Exp(-float64(i) / fadingSteps))
	}
	return left
}()

// An Estimator reads reports for one pick.
type Estimator struct {
	picks        uint32
	mean         float32
	stepsPerPick float32
}

// NextPick counts a pick among so many members.
func (g *Reports) NextPick(members int) Estimator {
	if !g.inUse.Load() {
		return Estimator{}
	}
	mean, waiting := g.loadMeans()
	return Estimator{g.picks.Add(1), mean, fadingSteps / ((fadingRounds + waiting) * float32(members))}
}

// A report may bear a count up to this much above an estimator's, from picks that came after that one.
// Any other difference is its age. So when the count wraps, an old report returns only for a moment.
const newerPicks = 1 << 10

// Others returns how many requests of other callers the member is likely to hold.
func (e Estimator) Others(r *Report) float32 {
	word := r.word.Load()
	if word == 0 {
		return e.mean
	}
	age := max(e.picks+newerPicks-uint32(word>>32), newerPicks) - newerPicks
	left := fading[min(int(float32(min(age, 1<<24))*e.stepsPerPick), len(fading)-1)]
	return e.mean + (math.Float32frombits(uint32(word))-e.mean)*left
}
