//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/testrig/lighter"
)

func h2cClient(t *testing.T) *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// The command is this test binary, so under -race a race in it shows in its output, and
// makes it exit with an error.
func TestProxyHasNoRaceWhenClientsLeaveAndBackendsFail(t *testing.T) {
	t.Parallel()
	hints := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/health" {
			return
		}
		for i := range 200 {
			w.Header().Set(fmt.Sprint("X-Hint-", i), "</style.css>; rel=preload")
		}
		for range 10 {
			w.WriteHeader(http.StatusEarlyHints)
		}
		_, _ = w.Write(make([]byte, 100<<10))
	}))
	defer hints.Close()
	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer broken.Close()
	p := startProxy(t, "--hedge", "50", "--health-path", "/health", "--health-interval", "5ms", "--health-fall", "1", "--access-log", hints.URL, broken.URL)

	var clients sync.WaitGroup
	for range 8 {
		client := h2cClient(t)
		clients.Go(func() {
			for i := range max(lighter.Count(30), 6) {
				ctx, leave := context.WithCancel(t.Context())
				if i%3 > 0 {
					ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(int, textproto.MIMEHeader) error { leave(); return nil }})
				}
				request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address, nil)
				if response, err := client.Do(request); err == nil {
					_, _ = io.CopyN(io.Discard, response.Body, 1000)
					response.Body.Close()
				}
				leave()
			}
		})
	}
	clients.Wait()
	p.await("backend down")
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	err := p.Wait()
	output, _ := os.ReadFile(p.output)
	_, report, _ := strings.Cut(string(output), "WARNING: DATA RACE")
	assert.NoError(t, err, "%.3000s", report)
}

func TestTimeoutIsForAllAttemptsTogether(t *testing.T) {
	t.Parallel()
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer hung.Close()
	p := startProxy(t, "--timeout", "100ms", hung.URL)
	assert.Contains(t, p.get("/"), "504 Gateway Timeout")
	p.await("whole timeout")
}

func TestH2CClientThatTakesNothingIsCutOff(t *testing.T) {
	t.Parallel()
	for _, size := range []int{100, 10_000, 100_000} {
		p := startProxy(t, "--client-timeout", "100ms", backend(t, strings.Repeat("x", size)))
		const shutWindow = "\x00\x00\x06\x04\x00\x00\x00\x00\x00" + "\x00\x04\x00\x00\x00\x00"
		const get = "\x00\x00\x06\x01\x05\x00\x00\x00\x01" + "\x82\x86\x84\x01\x01a"
		conn := p.dial("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + shutWindow + get)
		const reset = 3
		for header := make([]byte, 9); header[3] != reset; {
			_, err := io.ReadFull(conn, header)
			require.NoError(t, err, size)
			_, _ = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(header)>>8))
		}
	}
}

func TestIdleConnectionsLeaveDescriptorsForNewOnes(t *testing.T) {
	var backends []string
	for range 150 {
		backends = append(backends, backend(t, "ok"))
	}
	t.Setenv("ROTA_TEST_FEW_FILES", "1")
	p := startProxy(t, backends...)
	for range 300 {
		require.Equal(t, "ok", p.get("/"))
	}
	var clients []net.Conn
	for range 20 {
		clients = append(clients, p.dial("GET / HTTP/1.1\r\nHost: x\r\n\r\n"))
	}
	for _, client := range clients {
		response, err := http.ReadResponse(bufio.NewReader(client), nil)
		require.NoError(t, err)
		assert.Equal(t, http.StatusOK, response.StatusCode)
	}
}
