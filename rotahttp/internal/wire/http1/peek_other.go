//go:build !unix

package http1

import (
	"io"
	"net"
)

// A peeker is not available here, so a goroutine watches each idle connection.
type peeker struct{}

func (*peeker) init(net.Conn) bool { return false }
func (*peeker) quiet() bool        { return false }

func (*peeker) writeAndWait(to io.Writer, data []byte) (int, error) { return to.Write(data) }
