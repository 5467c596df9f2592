package connpool_test

import (
	"context"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rota/rota"
	"github.com/rota/rota/connpool"
	"github.com/rota/rota/upstream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	config = connpool.Config[string, net.Conn]
	pool   = connpool.Pool[string, net.Conn]
	conn   = connpool.Conn[string, net.Conn]
)

// An echoServer can die and return on the same port.
type echoServer struct {
	address        string
	accepted, open atomic.Int64
	kill           func()
}

func newServer(t *testing.T) *echoServer {
	s := &echoServer{address: "127.0.0.1:0"}
	s.start(t)
	t.Cleanup(func() { s.kill() })
	return s
}

func (s *echoServer) start(t *testing.T) {
	listener, err := net.Listen("tcp", s.address)
	require.NoError(t, err)
	s.address = listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	s.kill = func() { listener.Close(); cancel(); wg.Wait() }
	wg.Go(func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			s.accepted.Add(1)
			s.open.Add(1)
			wg.Go(func() {
				defer s.open.Add(-1)
				defer c.Close()
				defer context.AfterFunc(ctx, func() { _ = c.SetDeadline(time.Now()) })() // with a second Close, kill could return first
				_, _ = io.Copy(c, c)
			})
		}
	})
}

func (s *echoServer) awaitOpen(t *testing.T, want int64) {
	t.Helper()
	require.Eventually(t, func() bool { return s.open.Load() == want }, 10*time.Second, time.Millisecond)
}

func members(servers ...*echoServer) (list []upstream.Member[string]) {
	for _, s := range servers {
		list = append(list, upstream.Member[string]{ID: s.address, Value: s.address})
	}
	return list
}

func open(t *testing.T, cfg config, servers ...*echoServer) *pool {
	if cfg.Dial == nil {
		cfg.Dial = dial
	}
	cfg.Close = net.Conn.Close
	p, err := connpool.New(members(servers...), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	return p
}

func dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func echo(_ context.Context, c net.Conn) error {
	if _, err := c.Write([]byte{1}); err != nil {
		return err
	}
	_, err := c.Read(make([]byte, 1))
	return err
}

func get(t *testing.T, p *pool) *conn {
	t.Helper()
	c, err := p.Get(t.Context(), rota.NoKey)
	require.NoError(t, err)
	return c
}

// use has n connections at once exchange a byte, and counts the failures.
func use(t *testing.T, p *pool, n int) (failures int) {
	for range n {
		c, outcome := get(t, p), upstream.Success
		if echo(t.Context(), c.Value()) != nil {
			outcome = upstream.Failure
			failures++
		}
		defer c.Done(outcome)
	}
	return failures
}

func TestAMembersLastErrorIsTheBorrowersOrTheDials(t *testing.T) {
	s := newServer(t)
	p := open(t, config{}, s)
	c := get(t, p)
	c.SetError(io.ErrUnexpectedEOF)
	c.Done(upstream.Failure)
	assert.Equal(t, "unexpected EOF", p.Group().Stats()[0].LastError)

	s.kill()
	_, err := p.Get(t.Context(), rota.NoKey)
	require.Error(t, err)
	assert.Contains(t, p.Group().Stats()[0].LastError, "refused")
}

func TestNoConnectionIsLentTwiceAndTheLimitHolds(t *testing.T) {
	a, b := newServer(t), newServer(t)
	p := open(t, config{Group: upstream.Config[string]{MaxInFlight: 3}}, a, b)
	assert.Zero(t, a.accepted.Load())
	var lent sync.Map
	var wg sync.WaitGroup
	for range 24 {
		wg.Go(func() {
			for range 100 {
				c, err := p.Get(t.Context(), rota.NoKey)
				if !assert.NoError(t, err) {
					return
				}
				_, twice := lent.LoadOrStore(c.Value(), true)
				assert.False(t, twice)
				assert.NoError(t, echo(t.Context(), c.Value()))
				lent.Delete(c.Value())
				c.Done(upstream.Success)
				c.Done(upstream.Failure)
			}
		})
	}
	wg.Wait()
	assert.Equal(t, []int64{3, 3}, []int64{a.accepted.Load(), b.accepted.Load()})
	require.NoError(t, p.Close())
	a.awaitOpen(t, 0)
	_, err := p.Get(t.Context(), rota.NoKey)
	assert.ErrorIs(t, err, upstream.ErrClosed)
}

func TestServerThatDiesAndReturnsCostsNoRequest(t *testing.T) {
	a, b := newServer(t), newServer(t)
	p := open(t, config{Ping: echo, Group: upstream.Config[string]{Ejection: upstream.Ejection{Max: 20 * time.Millisecond}}}, a, b)
	use(t, p, 8)
	a.kill()
	for range 5 {
		assert.Zero(t, use(t, p, 8))
	}
	a.start(t)
	for began := time.Now(); a.open.Load() < 4; {
		require.Zero(t, use(t, p, 8))
		require.Less(t, time.Since(began), 10*time.Second)
	}
}

func TestConnectionsThatTheServerHasClosedAreNotLent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems see less")
	}
	for name, wrap := range map[string]func(net.Conn) net.Conn{
		"plain":   func(c net.Conn) net.Conn { return c },
		"layered": func(c net.Conn) net.Conn { return layered{c} },
	} {
		for _, unread := range []bool{false, true} { // as a TLS server's last message is
			a := newServer(t)
			p := open(t, config{Dial: func(ctx context.Context, address string) (net.Conn, error) {
				c, err := dial(ctx, address)
				return wrap(c), err
			}}, a)
			use(t, p, 8)
			if unread {
				c := get(t, p)
				_, err := c.Value().Write([]byte{1, 2})
				require.NoError(t, err)
				_, err = c.Value().Read(make([]byte, 1))
				require.NoError(t, err)
				c.Done(upstream.Success)
			}
			get(t, p).Done(upstream.Success)
			assert.EqualValues(t, 8, a.accepted.Load(), "open connections stay")
			a.kill()
			a.start(t)
			assert.Zero(t, use(t, p, 8), "%s; unread %v", name, unread)
		}
	}
}

// layered shows its socket as a *tls.Conn does.
type layered struct{ net.Conn }

func (l layered) NetConn() net.Conn { return l.Conn }

func TestARestartCostsOneRequestIfTheSocketIsHidden(t *testing.T) {
	a := newServer(t)
	p := open(t, config{Dial: func(ctx context.Context, address string) (net.Conn, error) {
		c, err := dial(ctx, address)
		return struct{ net.Conn }{c}, err
	}}, a)
	use(t, p, 8)
	a.kill()
	a.start(t)
	assert.Equal(t, []int{1, 0, 0}, []int{use(t, p, 1), use(t, p, 1), use(t, p, 8)})
}

func TestConnectionsFollowAMembersNewAddress(t *testing.T) {
	a, b := newServer(t), newServer(t)
	p := open(t, config{}, a)
	lent := get(t, p)
	use(t, p, 3)
	require.NoError(t, p.Group().Update(members(a)))
	use(t, p, 3)
	assert.EqualValues(t, 4, a.accepted.Load())

	require.NoError(t, p.Group().Update([]upstream.Member[string]{{ID: a.address, Value: b.address}}))
	next := get(t, p)
	assert.Equal(t, b.address, next.Value().RemoteAddr().String())
	next.Done(upstream.Success)
	lent.Done(upstream.Success)
	a.awaitOpen(t, 0)
}

func TestErrorNamesTheLastDialWhenNobodyAnswers(t *testing.T) {
	a, b := newServer(t), newServer(t)
	a.kill()
	b.kill()
	p := open(t, config{}, a, b)
	_, err := p.Get(t.Context(), rota.NoKey)
	require.ErrorIs(t, err, upstream.ErrNoRetry)
	require.ErrorContains(t, err, "refused")
	for _, s := range p.Group().Stats() {
		assert.Zero(t, s.InFlight)
		assert.EqualValues(t, 1, s.Failures)
	}
}

func TestStuckDialFailsOverButAnImpatientCallerBlamesNobody(t *testing.T) {
	t.Parallel()
	a, b := newServer(t), newServer(t)
	stuck := func(ctx context.Context, address string) (net.Conn, error) {
		if address == a.address {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return dial(context.WithoutCancel(ctx), address)
	}
	assert.Zero(t, use(t, open(t, config{Dial: stuck, DialTimeout: time.Second}, a, b), 4))

	p := open(t, config{Dial: stuck, DialTimeout: time.Hour}, a)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := p.Get(ctx, rota.NoKey)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Zero(t, p.Group().Stats()[0].Failures)
}

func TestRemovedMembersConnectionsCloseAsTheyComeBack(t *testing.T) {
	a, b := newServer(t), newServer(t)
	p := open(t, config{}, a)
	lent := get(t, p)
	use(t, p, 3)
	a.awaitOpen(t, 4)

	require.NoError(t, p.Group().Update(members(b)))
	a.awaitOpen(t, 1)
	require.NoError(t, echo(t.Context(), lent.Value()))
	lent.Done(upstream.Success)
	a.awaitOpen(t, 0)
}

func TestStaleAndAbandonedConnectionsAreClosed(t *testing.T) {
	a := newServer(t)
	for _, cfg := range []config{{MaxIdle: 20 * time.Millisecond}, {MaxAge: 20 * time.Millisecond}} {
		use(t, open(t, cfg, a), 3)
		a.awaitOpen(t, 0)
	}
	p := open(t, config{MaxAge: time.Nanosecond}, a)
	first := get(t, p)
	first.Done(upstream.Success)
	second := get(t, p)
	assert.NotSame(t, first.Value(), second.Value())
	second.Done(upstream.Canceled)
	a.awaitOpen(t, 0)
}

func TestBadConfigNamesTheCause(t *testing.T) {
	_, err := connpool.New(nil, config{Dial: dial})
	require.ErrorContains(t, err, "Dial and Close")
	_, err = connpool.New(nil, config{Dial: dial, Close: net.Conn.Close, MaxIdle: -1})
	assert.ErrorContains(t, err, "MaxIdle (-1ns)")
}

func TestTimeLoansMeasuresTheWholeLoan(t *testing.T) {
	for _, timed := range []bool{false, true} {
		p := open(t, config{TimeLoans: timed}, newServer(t))
		c := get(t, p)
		assert.Equal(t, timed, c.Node().Latency() == 0, "the clock is still running")
		c.Done(upstream.Success)
		assert.Positive(t, c.Node().Latency())
	}
}

func TestMemberThatIsRemovedAndAddedDuringADialIsUsed(t *testing.T) {
	server := newServer(t)
	var p *pool
	var dials atomic.Int64
	p = open(t, config{Dial: func(ctx context.Context, address string) (net.Conn, error) {
		if dials.Add(1) > 1 {
			return dial(ctx, address)
		}
		assert.NoError(t, p.Group().Update(nil))
		assert.NoError(t, p.Group().Update(members(server)))
		return nil, assert.AnError
	}}, server)
	get(t, p).Done(upstream.Success)
}
