package load

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/cacheline"
)

// A Report is what one member last said that it holds for other callers.
type Report struct {
	// word has the count as a float32, and above it the group's picks at that time.
	word atomic.Uint64
	ever atomic.Bool
}

// Ever reports whether the member has sent any report.
func (r *Report) Ever() bool { return r.ever.Load() }

// Reports is what a group knows of all reports. A report grows old as other callers make their
// picks, and they are taken to do so as fast as this group. So time is counted in picks.
type Reports struct {
	inUse   atomic.Bool
	_       cacheline.Pad
	picks   atomic.Uint32
	mean    atomic.Uint32 // of recent reports, as a float32
	latency Stamp         // of the members that made them
	_       cacheline.Pad
}

// Hear records a report, within limits that make a false one harmless. Calls that race may
// lose a sample of the averages.
func (g *Reports) Hear(r *Report, others int, latency time.Duration) {
	mean, usual, count := g.meanCount(), g.latency.Get(), float32(others)
	if usual == 0 {
		usual = latency
	}
	if usual += (latency - usual) / 32; latency > 2*usual && usual > 0 { // a slow member is not believed to be idle
		count = max(count, mean*float32(latency)/float32(usual))
	}
	count = min(count, 4*(mean+1))
	g.latency.Set(usual)
	if mean += (count - mean) / 32; mean < 1e-3 {
		mean = 0 // an idle member can then end a scan
	}
	g.mean.Store(math.Float32bits(mean))
	g.set(r, count)
	if !r.ever.Load() {
		r.ever.Store(true)
	}
}

// AssumeBusy makes a member look busy after an attempt that it failed or left unanswered. One
// that fails at once truly is idle, and would take the work of every caller.
func (g *Reports) AssumeBusy(r *Report) { g.set(r, 2*(g.meanCount()+1)) }

func (g *Reports) meanCount() float32 { return math.Float32frombits(g.mean.Load()) }

func (g *Reports) set(r *Report, count float32) {
	r.word.Store(uint64(g.picks.Load())<<32 | uint64(math.Float32bits(count)))
	if !g.inUse.Load() {
		g.inUse.Store(true)
	}
}

// A report fades toward the mean by a factor of e in three picks for each member. fading has
// what is left of it in steps of a sixteenth of that, and ends with 0.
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
	return Estimator{g.picks.Add(1), g.meanCount(), fadingSteps / float32(fadingRounds*members)}
}

// Others returns how many requests of other callers the member is likely to hold.
func (e Estimator) Others(r *Report) float32 {
	word := r.word.Load()
	if word == 0 {
		return e.mean
	}
	age := max(int32(e.picks-uint32(word>>32)), 0) // a newer pick may have been counted since
	left := fading[min(int(float32(min(age, 1<<24))*e.stepsPerPick), len(fading)-1)]
	return e.mean + (math.Float32frombits(uint32(word))-e.mean)*left
}
