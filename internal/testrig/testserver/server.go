// Package testserver runs real servers for tests, on loopback with temporary data.
package testserver

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Server is a process that is killed when its test ends.
type Server struct {
	Port int
	Addr string // host and port
	URL  string // what its client library takes, if not Addr

	busPort int    // of a Redis Cluster node
	driver  string // of a SQL server

	t       testing.TB
	dir     string
	account *syscall.SysProcAttr // nil for the test's own
	command []string
	ready   func(context.Context) error
	quit    syscall.Signal // ends it without a chance to save anything
	forks   bool           // it serves each connection in a child process

	process *os.Process // nil while it is not running
	thaw    func()      // nil unless Freeze was called on this process
	exited  chan struct{}
}

func newServer(t testing.TB) *Server {
	// Not t.TempDir, whose parent another account cannot enter.
	dir, err := os.MkdirTemp("", "rota-test-")
	require.NoError(t, err)
	s := &Server{Port: freePort(t), t: t, dir: dir, quit: syscall.SIGKILL}
	s.Addr = loopback(s.Port)
	t.Cleanup(func() {
		s.Kill()
		require.NoError(t, os.RemoveAll(dir))
	})
	return s
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// freePort stays below the ephemeral range, where a client's socket could take the port while its
// server restarts. It holds the UDP port of that number until the test ends, which keeps the tests
// that run beside it from choosing the same.
func freePort(t testing.TB) int {
	for range 100 {
		port := 10000 + rand.IntN(20000)
		claim, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if listener, err := net.Listen("tcp", loopback(port)); err == nil {
			listener.Close()
			return port
		}
	}
	t.Fatal("no free port")
	return 0
}

// Soak marks a long test, which "make test" leaves to "make soak".
func Soak(t testing.TB) {
	if testing.Short() {
		t.Skip("this is a soak test: make soak")
	}
}

// Promtool returns the path of Prometheus's tool for testing rules.
func Promtool(t testing.TB) string { return find(t, "prometheus", "promtool") }

// find is findOr for a program that Debian has.
func find(t testing.TB, debianPackage, name string, patterns ...string) string {
	t.Helper()
	return findOr(t, "apt-get install "+debianPackage, name, patterns...)
}

// findOr returns the path of a program, from PATH or else the patterns. Without it
// the test is skipped, or under CI fails, with the command that installs it.
func findOr(t testing.TB, install, name string, patterns ...string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	for _, pattern := range patterns {
		if paths, _ := filepath.Glob(pattern); len(paths) > 0 {
			return paths[len(paths)-1]
		}
	}
	missing := fmt.Sprintf("%s is missing: %s", name, install)
	if os.Getenv("CI") != "" {
		t.Fatal(missing)
	}
	t.Skip(missing)
	return ""
}

// dropRoot makes the server run as nobody if the test runs as root.
func (s *Server) dropRoot() {
	if os.Geteuid() != 0 {
		return
	}
	nobody, err := user.Lookup("nobody")
	require.NoError(s.t, err)
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	require.NoError(s.t, os.Chown(s.dir, uid, gid))
	s.account = asAccount(uid, gid)
}

func (s *Server) cmd(command ...string) *exec.Cmd {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.SysProcAttr = s.dir, s.account
	return cmd
}

// prepare runs a command that sets up the server's data.
func (s *Server) prepare(command ...string) {
	output, err := s.cmd(command...).CombinedOutput()
	require.NoError(s.t, err, "%s", output)
}

// Start starts the server again after Kill, on the same port and data, and
// returns once it answers.
func (s *Server) Start() {
	s.t.Helper()
	// A child that another test has just forked can hold the port for a moment.
	failure := s.start()
	if strings.Contains(failure, "ddress already in use") {
		failure = s.start()
	}
	if failure != "" {
		s.t.Fatal(failure)
	}
}

func (s *Server) start() (failure string) {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	require.NoError(s.t, err)
	defer log.Close()
	cmd, exited := s.cmd(s.command...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(s.t, cmd.Start())
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(exited)
	}()

	for giveUp := time.After(2 * time.Minute); ; {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		err := s.ready(ctx)
		cancel()
		if err == nil {
			return ""
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-exited:
		case <-giveUp:
		}
		output, _ := os.ReadFile(log.Name())
		return fmt.Sprintf("%s did not start: %v\n%s", s.command[0], err, output)
	}
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Signal(s.quit) // it may have exited already
		if s.thaw != nil {
			s.thaw() // a stopped process acts on no signal but SIGKILL
		}
		<-s.exited
		s.process, s.thaw = nil, nil
	}
}

// Freeze stops all of the server's processes without closing its connections, until
// thaw is called.
func (s *Server) Freeze() (thaw func()) {
	// The parent stops first, so that it starts no child that the list would miss.
	require.NoError(s.t, s.process.Signal(Pause))
	stopped := []*os.Process{s.process}
	s.thaw = func() {
		for _, process := range stopped {
			_ = process.Signal(Resume) // it may have been killed since
		}
	}
	for _, child := range s.children() {
		_ = child.Signal(Pause) // it may have just exited
		stopped = append(stopped, child)
	}
	return s.thaw
}

// children lists the server's child processes. A signal to its process group would miss
// them, since PostgreSQL gives each child a group of its own.
func (s *Server) children() (children []*os.Process) {
	if !s.forks {
		return nil
	}
	output, err := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", s.process.Pid))
	if err != nil { // only Linux has that file
		output, err = exec.Command(find(s.t, "procps", "pgrep"), "-P", strconv.Itoa(s.process.Pid)).Output()
	}
	require.NoError(s.t, err)
	for field := range strings.FieldsSeq(string(output)) {
		pid, err := strconv.Atoi(field)
		require.NoError(s.t, err)
		child, err := os.FindProcess(pid)
		require.NoError(s.t, err)
		children = append(children, child)
	}
	return children
}
