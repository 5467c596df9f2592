package rotagrpc

import (
	"math/rand/v2"
	"sync/atomic"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
	"google.golang.org/grpc/balancer/endpointsharding"
	"google.golang.org/grpc/connectivity"
)

// endpointsharding goes through all of its children whenever one changes state, so n servers
// that connect together would cost n² steps. It therefore only makes and closes the children.
// They report their states to our balancer, which reads many changes in one pass.

// A child stands between the connection to one endpoint and endpointsharding.
type child struct {
	balancer.ClientConn
	state   atomic.Pointer[balancer.State] // never nil
	changed func()
}

func newChild(conn balancer.ClientConn, changed func()) *child {
	c := &child{ClientConn: conn, changed: changed}
	c.state.Store(&balancer.State{ConnectivityState: connectivity.Connecting, Picker: base.NewErrPicker(balancer.ErrNoSubConnAvailable)})
	// This is the only state that endpointsharding sees. Its picker leads our balancer to c.
	conn.UpdateState(balancer.State{ConnectivityState: connectivity.Connecting, Picker: c})
	return c
}

func (c *child) UpdateState(state balancer.State) {
	c.state.Store(&state)
	c.changed()
}

func (c *child) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	return c.state.Load().Picker.Pick(info)
}

// readChildren returns the state of each child by its member's ID, and that of all together.
// It makes idle children connect again. listed is endpointsharding's latest state.
func readChildren(listed balancer.State) (each map[string]balancer.State, all balancer.State) {
	children := endpointsharding.ChildStatesFromPicker(listed.Picker)
	each = make(map[string]balancer.State, len(children))
	pickers := map[connectivity.State][]balancer.Picker{}
	for _, c := range children {
		state := *c.State.Picker.(*child).state.Load()
		each[idOf(c.Endpoint)] = state
		pickers[state.ConnectivityState] = append(pickers[state.ConnectivityState], state.Picker)
		if state.ConnectivityState == connectivity.Idle {
			c.ExitIdle()
		}
	}
	for _, best := range []connectivity.State{connectivity.Ready, connectivity.Connecting, connectivity.Idle, connectivity.TransientFailure} {
		if len(pickers[best]) > 0 {
			p := &roundRobin{pickers: pickers[best]}
			p.turn.Store(rand.Uint32())
			return each, balancer.State{ConnectivityState: best, Picker: p}
		}
	}
	return each, listed // which fails calls, because the list is empty
}

type roundRobin struct {
	pickers []balancer.Picker
	turn    atomic.Uint32
}

func (r *roundRobin) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	return r.pickers[r.turn.Add(1)%uint32(len(r.pickers))].Pick(info)
}
