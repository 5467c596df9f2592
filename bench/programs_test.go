package bench

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"text/template"
	"time"
)

// A program is another proxy, which is compared if it is installed. Its settings are in
// testdata/COMMAND.conf, with retries and passive health checks turned on.
type program struct {
	name, command string
	args          []string // the path of the settings follows them; nil for rota
}

func installedPrograms() (found []program) {
	for _, p := range []program{
		{"peer:nginx", "nginx", []string{"-p", ".", "-e", "/dev/null", "-c"}},
		{"peer:HAProxy", "haproxy", []string{"-q", "-db", "-f"}},
		{"peer:Caddy", "caddy", []string{"run", "--adapter", "caddyfile", "--config"}},
	} {
		if _, err := exec.LookPath(p.command); err == nil {
			found = append(found, p)
		}
	}
	return found
}

// rotaCommand builds the command, which takes its backends as arguments.
func rotaCommand(b *testing.B) program {
	path := filepath.Join(b.TempDir(), "rota")
	must(b, exec.Command("go", "build", "-o", path, "../cmd/rota").Run())
	return program{name: "rota-proxy", command: path}
}

// start returns once the program accepts connections.
func (p program) start(b *testing.B, backends []string) (address string, pid int, stop func()) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	address = free.Addr().String()
	must(b, free.Close())

	dir := b.TempDir()
	cmd := exec.Command(p.command, p.arguments(b, dir, free.Addr().(*net.TCPAddr), backends)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "XDG_DATA_HOME="+dir, "XDG_CONFIG_HOME="+dir)
	must(b, cmd.Start())
	stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait() // it ends by that signal
	}
	for giveUp := time.Now().Add(10 * time.Second); time.Now().Before(giveUp); time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return address, cmd.Process.Pid, stop
		}
	}
	stop()
	b.Fatalf("%s did not start: %s", p.name, cmd)
	return "", 0, nil
}

func (p program) arguments(b *testing.B, dir string, listen *net.TCPAddr, backends []string) []string {
	if p.args == nil {
		return append([]string{"proxy", "--health-path", "/", "--listen", listen.String()}, backends...)
	}
	settings, err := os.Create(filepath.Join(dir, "settings"))
	must(b, err)
	defer settings.Close()
	must(b, template.Must(template.ParseFiles("testdata/"+p.command+".conf")).Execute(settings, struct {
		Listen   string
		Port     int
		Backends []string
	}{listen.String(), listen.Port, backends}))
	return append(p.args, settings.Name())
}

// cpuTime is that of all the threads of a process and its children, as Linux counts it.
func cpuTime(pid string) (total time.Duration) {
	threads, _ := filepath.Glob("/proc/" + pid + "/task/*")
	for _, thread := range threads {
		var running time.Duration
		text, _ := os.ReadFile(thread + "/schedstat")
		_, _ = fmt.Sscan(string(text), &running) // the thread may just have ended
		total += running
		children, _ := os.ReadFile(thread + "/children")
		for child := range strings.FieldsSeq(string(children)) {
			total += cpuTime(child)
		}
	}
	return total
}
