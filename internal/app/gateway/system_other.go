//go:build !unix

package gateway

import (
	"math"
	"net"
)

func openFileLimit() uint64 { return math.MaxUint64 }

const canPeek = false

func awaitHangUp(*net.TCPConn) bool { return false }
