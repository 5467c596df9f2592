package testserver

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Redis starts Redis with more options, if any. By default it saves nothing.
func Redis(t testing.TB, options ...string) *Server {
	program := find(t, "redis-server", "redis-server")
	s := newServer(t)
	s.command = append([]string{program, "--bind", "127.0.0.1", "--port", strconv.Itoa(s.Port), "--save", ""}, options...)
	s.ready = s.answers("PING\r\nQUIT\r\n", "+PONG")
	s.Start()
	return s
}

// DurableRedis starts a Redis that syncs each write before it answers.
func DurableRedis(t testing.TB) *Server {
	return Redis(t, "--appendonly", "yes", "--appendfsync", "always")
}

// RedisWithReplica starts a primary and a replica, and returns once they are in step.
func RedisWithReplica(t testing.TB) (primary, replica *Server) {
	primary = Redis(t, "--repl-diskless-sync-delay", "0")
	replica = Redis(t, "--replicaof", "127.0.0.1", strconv.Itoa(primary.Port))
	for range 2 { // the first write can arrive with the snapshot, a second before the stream begins
		primary.await("SET ready 1\r\nDEL ready\r\nWAIT 1 500\r\nQUIT\r\n", ":1\r\n:1\r\n")
	}
	return primary, replica
}

// Sentinel starts a sentinel that watches a primary under the name "main".
func Sentinel(t testing.TB, primary *Server) *Server {
	program := find(t, "redis-server", "redis-server")
	s := newServer(t)
	s.write("sentinel.conf", fmt.Sprintf("bind 127.0.0.1\nport %d\nsentinel monitor main 127.0.0.1 %d 1\n"+
		"sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 3000\n", s.Port, primary.Port))
	s.command = []string{program, "sentinel.conf", "--sentinel"}
	s.ready = s.answers("SENTINEL REPLICAS main\r\nQUIT\r\n", "master-link-status\r\n$2\r\nok")
	s.Start()
	return s
}

// RedisCluster starts a cluster of three primaries.
func RedisCluster(t testing.TB) (nodes []*Server) {
	for i := range 3 {
		s := clusterNode(t)
		nodes = append(nodes, s)
		s.await(fmt.Sprintf("CLUSTER ADDSLOTSRANGE %d %d\r\nCLUSTER MEET 127.0.0.1 %d %d\r\nQUIT\r\n",
			i*16384/3, (i+1)*16384/3-1, nodes[0].Port, nodes[0].busPort), "+OK\r\n+OK\r\n+OK")
	}
	for _, s := range nodes {
		s.await("CLUSTER INFO\r\nQUIT\r\n", "cluster_state:ok")
	}
	return nodes
}

// RedisClusterReplicas gives each of a cluster's primaries a replica, and returns once they are in step.
func RedisClusterReplicas(t testing.TB, primaries ...*Server) {
	for _, primary := range primaries {
		primary.await("CONFIG SET repl-diskless-sync-delay 0\r\nQUIT\r\n", "+OK\r\n+OK")
		replica := clusterNode(t)
		replica.await(fmt.Sprintf("CLUSTER MEET 127.0.0.1 %d %d\r\nCLUSTER REPLICATE %s\r\nQUIT\r\n", primary.Port, primary.busPort, primary.nodeID()), "+OK\r\n+OK\r\n+OK")
	}
	for _, primary := range primaries {
		primary.await("FLUSHALL\r\nWAIT 1 500\r\nQUIT\r\n", ":1\r\n")
	}
}

func clusterNode(t testing.TB) *Server {
	bus := freePort(t)
	s := Redis(t, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(bus))
	s.busPort = bus
	return s
}

// nodeID reads a cluster node's ID from the file in which it keeps its state.
func (s *Server) nodeID() string {
	state, err := os.ReadFile(filepath.Join(s.dir, "nodes.conf"))
	require.NoError(s.t, err)
	return regexp.MustCompile(`(?m)^(\w+) .*myself`).FindStringSubmatch(string(state))[1]
}

func (s *Server) await(question, want string) {
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		assert.NoError(c, s.answers(question, want)(s.t.Context()))
	}, time.Minute, 20*time.Millisecond)
}
