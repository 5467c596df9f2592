package gateway

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/exhausted"
)

const (
	// Each connection takes some 30 KiB, and as much again with a request open.
	mostConnections = 100_000
	// At most this many refused clients are given time to read their 503.
	maxLingering = 16
)

// defaultMaxConnections leaves a file for each client's backend connection.
func defaultMaxConnections() int { return min(exhausted.HalfOfFiles(), mostConnections) }

// A clientListener limits the number of its connections, and their time to send headers.
type clientListener struct {
	*net.TCPListener
	max                         int
	headerTimeout, writeTimeout time.Duration
	log                         *slog.Logger

	open, arriving, lingering atomic.Int64
	loggedAt                  time.Time // used only by Accept
	refusals                  sync.WaitGroup
}

func (l *clientListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if l.open.Add(1) <= int64(l.max) {
			return newClientConn(conn, l.headerTimeout, l.writeTimeout, &l.open, &l.arriving), nil
		}
		l.open.Add(-1)
		l.refuse(conn)
	}
}

func (l *clientListener) refuse(conn *net.TCPConn) {
	if time.Since(l.loggedAt) >= time.Second {
		l.loggedAt = time.Now()
		l.log.Warn("refusing connections over --max-connections", "limit", l.max)
	}
	const text = "503 Service Unavailable\nThe proxy has too many connections.\n"
	_ = conn.SetDeadline(time.Now().Add(250 * time.Millisecond))
	fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", len(text), text)
	if l.lingering.Load() >= maxLingering {
		_ = conn.Close()
		return
	}
	// Closing with a request unread resets the connection, which can destroy the answer.
	l.lingering.Add(1)
	l.refusals.Go(func() {
		defer l.lingering.Add(-1)
		defer conn.Close()
		_ = conn.CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	})
}
