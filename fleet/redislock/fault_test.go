package redislock_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/examples/fencing/counter"
	"github.com/rota/rota/fleet/redislock"
	"github.com/rota/rota/internal/testrig/testserver"
)

const (
	jobVariable = "ROTA_TEST_LOCK_JOB"
	shortLease  = 600 * ms
)

// A job tells a worker process where Redis is.
type job struct {
	Topology  string
	Addresses []string
}

func (j job) connect(network *link) (*locker, error) {
	cfg := config{Lease: shortLease}
	options := &redis.UniversalOptions{Addrs: j.Addresses, Dialer: network.dial}
	switch j.Topology {
	case "sentinel":
		options.MasterName = "main"
	case "quorum":
		var clients []redis.UniversalClient
		for _, address := range j.Addresses {
			clients = append(clients, redis.NewClient(&redis.Options{Addr: address, Dialer: network.dial}))
		}
		return redislock.NewQuorum(clients, cfg)
	}
	return redislock.New(redis.NewUniversalClient(options), cfg)
}

// A step is a worker's report of a moment at which it believed that it held a lock.
type step struct {
	Kind  string
	Token int64
	Live  time.Time // its context was still live after this; zero if it was not
	Write bool      // else it reads
}

// work is a worker process. It takes each kind of lock in turn, and reads and then
// writes that kind's counter, whether or not its context has ended. The test answers
// each step, and may pause or kill it first.
func work(text string) {
	var j job
	if err := json.Unmarshal([]byte(text), &j); err != nil {
		log.Fatal(err)
	}
	l, err := j.connect(&link{drop: func() bool { return rand.IntN(20) == 0 }})
	if err != nil {
		log.Fatal(err)
	}
	for answers := bufio.NewScanner(os.Stdin); ; time.Sleep(ms) {
		for name, kind := range kinds {
			h, err := kind(l).Lock(context.Background(), name)
			if err != nil {
				continue
			}
			for _, write := range []bool{false, true} {
				s := step{name, h.Token(), time.Now(), write}
				if h.Context().Err() != nil {
					s.Live = time.Time{}
				}
				if json.NewEncoder(os.Stdout).Encode(s) != nil || !answers.Scan() {
					os.Exit(0)
				}
			}
			_ = h.Unlock(context.Background())
		}
	}
}

// A trial is some workers, and the resources that they guard.
type trial struct {
	t       *testing.T
	job     job
	victims chan func(*os.Process) // what to do to the next worker that is inside a lock
	stops   []func()

	mu              sync.Mutex
	counters        map[string]*counter.Counter
	live            map[string][]step
	written         map[string]int64
	writes, refused int
}

func (tr *trial) startWorker() {
	text, _ := json.Marshal(tr.job)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), jobVariable+"="+string(text), "GORACE=halt_on_error=1"), os.Stderr
	steps, _ := cmd.StdoutPipe()
	answers, _ := cmd.StdinPipe()
	require.NoError(tr.t, cmd.Start())
	var serving sync.WaitGroup
	serving.Go(func() {
		var value int64
		var s step
		for decoder := json.NewDecoder(steps); decoder.Decode(&s) == nil; fmt.Fprintln(answers) {
			if value = tr.access(s, value); !s.Write {
				select {
				case harm := <-tr.victims:
					harm(cmd.Process)
				default:
				}
			}
		}
	})
	stop := sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		serving.Wait()
		assert.ErrorContains(tr.t, cmd.Wait(), "killed")
	})
	tr.stops = append(tr.stops, stop)
	tr.t.Cleanup(stop)
}

func (tr *trial) access(s step, value int64) int64 {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.counters[s.Kind] == nil {
		tr.counters[s.Kind] = new(counter.Counter)
	}
	if !s.Live.IsZero() {
		tr.live[s.Kind] = append(tr.live[s.Kind], s)
	}
	switch c := tr.counters[s.Kind]; {
	case !s.Write:
		value, _ = c.Read(s.Token) // if this is refused, so is the write
	case c.Write(s.Token, value+1) == nil:
		tr.written[s.Kind]++
		tr.writes++
	default:
		tr.refused++
	}
	return value
}

func (tr *trial) awaitProgress() {
	tr.t.Helper()
	writes := func() int { tr.mu.Lock(); defer tr.mu.Unlock(); return tr.writes }
	want := writes() + 50
	require.Eventually(tr.t, func() bool { return writes() >= want }, time.Minute, 5*ms)
}

func TestFaults(t *testing.T) {
	testserver.Soak(t)
	for _, topology := range []string{"single", "sentinel", "cluster", "quorum"} {
		t.Run(topology, func(t *testing.T) {
			tr := &trial{t: t, job: job{Topology: topology}, victims: make(chan func(*os.Process)),
				counters: map[string]*counter.Counter{}, live: map[string][]step{}, written: map[string]int64{}}
			var servers []*testserver.Server
			switch topology {
			case "single":
				servers = append(servers, testserver.Redis(t))
			case "sentinel":
				primary, replica := testserver.RedisWithReplica(t)
				servers, tr.job.Addresses = append(servers, primary, replica), []string{testserver.Sentinel(t, primary).Addr}
			case "cluster":
				servers = testserver.RedisCluster(t)
			case "quorum":
				servers = append(servers, testserver.Redis(t), testserver.Redis(t), testserver.Redis(t))
			}
			for i := 0; topology != "sentinel" && i < len(servers); i++ {
				tr.job.Addresses = append(tr.job.Addresses, servers[i].Addr)
			}
			for range 4 {
				tr.startWorker()
			}
			tr.harmHoldersAndFreeze(servers)
			if topology == "quorum" {
				servers[0].Kill()
				servers = servers[1:]
				tr.awaitProgress()
			}
			tr.assertExclusion()
			if topology == "sentinel" { // a failover may lose a lock, so only the tokens protect from here on
				servers[0].Kill()
				servers = servers[1:]
				tr.awaitProgress()
			}
			tr.finish(servers)
		})
	}
}

func (tr *trial) harmHoldersAndFreeze(servers []*testserver.Server) {
	for _, server := range servers {
		tr.awaitProgress()
		tr.victims <- func(p *os.Process) { _ = p.Kill() }
		tr.startWorker()
		tr.awaitProgress()
		resumed := make(chan struct{})
		tr.victims <- func(p *os.Process) {
			defer close(resumed)
			_ = p.Signal(testserver.Pause)
			time.Sleep(3 * shortLease)
			_ = p.Signal(testserver.Resume)
		}
		<-resumed
		tr.awaitProgress()
		thaw := server.Freeze()
		time.Sleep(shortLease * 3 / 2)
		thaw()
	}
	tr.awaitProgress()
}

// assertExclusion checks that no hold was live after a later one had begun.
func (tr *trial) assertExclusion() {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for kind, steps := range tr.live {
		slices.SortFunc(steps, func(a, b step) int { return a.Live.Compare(b.Live) })
		for i := 1; i < len(steps); i++ {
			require.LessOrEqual(tr.t, steps[i-1].Token, steps[i].Token, kind)
		}
	}
}

func (tr *trial) finish(servers []*testserver.Server) {
	for _, stop := range tr.stops {
		stop()
	}
	for kind, c := range tr.counters {
		value, _ := c.Read(1 << 62)
		assert.Equal(tr.t, tr.written[kind], value, "no update of %s was lost", kind)
	}
	assert.Positive(tr.t, tr.refused, "a paused holder came back with a stale token")
	tr.t.Logf("%d writes accepted, %d refused", tr.writes, tr.refused)
	for _, server := range servers {
		r := rigOn(tr.t, server)
		r.eventually(func() bool { return len(r.Keys(r.ctx, "*").Val()) == len(r.Keys(r.ctx, "redisson_lock_token:*").Val()) })
	}
}

func TestClusterReleaseIsAlsoAShardMessage(t *testing.T) {
	t.Parallel()
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{testserver.RedisCluster(t)[0].Addr}})
	defer cluster.Close()
	l, err := redislock.New(cluster, config{})
	require.NoError(t, err)
	defer l.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	subscription := cluster.SSubscribe(ctx, "redisson_lock__channel:{b}")
	defer subscription.Close()
	_, err = subscription.Receive(ctx)
	require.NoError(t, err)
	h, err := l.LockAll(ctx, "a", "b", "c") // one on each node
	require.NoError(t, err)
	require.NoError(t, h.Unlock(ctx))
	message, err := subscription.ReceiveMessage(ctx)
	require.NoError(t, err)
	assert.Equal(t, "0", message.Payload)
}
