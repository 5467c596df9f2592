package route

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream/internal/member"
)

// Reports gain little with only two choices, and little more with over this many.
const longestScan = 20

// Costs that differ by less than this share are equal, and the first member keeps the pick.
const tie = 1.0 / 256

// shortestQueue is the picker of ShortestQueue. It draws a first member by weight, and
// keeps it unless one of the next few, in a random order, has less work.
type shortestQueue struct {
	router *Router
	list   atomic.Pointer[scanList]
}

// A scanList is immutable.
type scanList struct {
	*candidates
	strides  []int // steps that visit every member once
	heaviest float32
}

func newShortestQueue(r *Router, _ rota.Option) rota.Picker[*member.Node] {
	p := &shortestQueue{router: r}
	p.Update(nil)
	return p
}

func (p *shortestQueue) Update(nodes []*member.Node) {
	l := &scanList{candidates: newCandidates(nodes), strides: []int{1}, heaviest: 1}
	for stride := len(nodes) - 1; stride > 1 && len(l.strides) < 64; stride-- {
		if coprime(stride, len(nodes)) {
			l.strides = append(l.strides, stride)
		}
	}
	if l.weights != nil {
		l.heaviest = float32(slices.Max(l.weights))
	}
	p.list.Store(l)
}

func coprime(a, b int) bool {
	for b != 0 {
		a, b = b, a%b
	}
	return a == 1
}

func (p *shortestQueue) Pick(rota.Key) (*member.Node, error) {
	l, r := p.list.Load(), p.router
	count := len(l.nodes)
	if count == 0 {
		return nil, rota.ErrNoNodes
	}
	if r.utilizations.InUse() {
		return p.byUtilization(l.candidates), nil
	}
	start, rest := bits.Mul64(rand.Uint64(), uint64(count))
	i, weight := int(start), float32(1)
	if l.weights != nil {
		i = l.drawOne()
		weight = float32(l.weights[i])
	}
	best, reports := l.nodes[i], r.reports.NextPick(count)
	own, others := float32(r.leases(best)), reports.Others(&best.Report)
	if own+others == 0 {
		return best, nil // an idle member cannot lose
	}
	// The new lease is counted as in twoChoices.byWeight.
	leastOwn, least := own/weight+1/l.heaviest, (own+others)/weight+1/l.heaviest
	reporting, warming := best.Report.Ever(), r.warming(best)
	which, _ := bits.Mul64(rest, uint64(len(l.strides)))
	stride := l.strides[which]
	for range min(count, longestScan) - 1 {
		if i += stride; i >= count {
			i -= count
		}
		n := l.nodes[i]
		own := float32(r.leases(n) + 1)
		all := own + reports.Others(&n.Report)
		if l.weights != nil {
			own, all = own/float32(l.weights[i]), all/float32(l.weights[i])
		}
		better := all < least*(1-tie)
		if n.Report.Ever() != reporting { // only the leases here are known of both, and they say little
			better = 4*own < leastOwn*(1-tie)
		}
		if better && (warming || !r.warming(n)) { // one that is warming must not win the draws of others
			best, leastOwn, least, reporting = n, own, all, n.Report.Ever()
		}
	}
	return best, nil
}

// Hear records a member's own count of its requests in flight.
func (r *Router) Hear(n *member.Node, inFlight int) {
	if inFlight >= 0 {
		r.HearOthers(n, max(inFlight-n.Meter.InFlight(), 0))
	}
}

// HearOthers records how many requests a member has, to be added to its leases here.
func (r *Router) HearOthers(n *member.Node, others int) {
	if r.config().Policy.UsesReports && others >= 0 {
		r.utilizations.Stop()
		r.reports.Hear(&n.Report, others, n.Meter)
	}
}

// AssumeBusy makes a member look busy after an attempt that it failed or left unanswered.
func (r *Router) AssumeBusy(n *member.Node) {
	switch {
	case !r.config().Policy.UsesReports:
	case r.utilizations.InUse():
		r.utilizations.AssumeBusy(&n.Utilization)
	default:
		r.reports.AssumeBusy(&n.Report)
	}
}
