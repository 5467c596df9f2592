package zkstore

import (
	"fmt"
	"net"
	"time"
)

const handshakeTimeout = 5 * time.Second

// Dial is a dialer for [zk.WithDialer]. It closes a connection on which the server
// has sent nothing after 5 seconds, so that the client connects again.
//
// A ZooKeeper server that is starting can accept a connection and never answer it.
// The client alone waits almost seven session timeouts for that answer, and no
// grant is renewed in that time.
func Dial(network, address string, timeout time.Duration) (net.Conn, error) {
	conn, err := net.DialTimeout(network, address, timeout)
	if err != nil {
		return nil, err
	}
	return &watchedConn{conn, time.AfterFunc(handshakeTimeout, func() { conn.Close() })}, nil
}

// A watchedConn is closed by its timer unless a read returns first.
type watchedConn struct {
	net.Conn
	timer *time.Timer // nil after the first read
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.timer != nil && !c.timer.Stop() {
		return 0, fmt.Errorf("zkstore: %s sent nothing for %v", c.RemoteAddr(), handshakeTimeout)
	}
	c.timer = nil
	return n, err
}
