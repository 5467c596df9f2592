package nethttp

import "encoding/binary"

// These are from RFC 9113, sections 3.4, 4.1 and 6.
const (
	prefaceLen     = 24
	frameHeaderLen = 9

	headersFrame      = 1
	settingsFrame     = 4
	windowUpdateFrame = 8

	ackFlag = 1

	settingLen           = 6
	initialWindowSetting = 4
)

// A frameHeader is the start of an HTTP/2 frame.
type frameHeader [frameHeaderLen]byte

func (h *frameHeader) length() int    { return int(binary.BigEndian.Uint32(h[:]) >> 8) }
func (h *frameHeader) kind() byte     { return h[3] }
func (h *frameHeader) isAck() bool    { return h[4]&ackFlag != 0 }
func (h *frameHeader) stream() uint32 { return binary.BigEndian.Uint32(h[5:]) &^ (1 << 31) }

// A frameScanner finds the frames in one direction of a connection, however the bytes are divided.
type frameScanner struct {
	header frameHeader // the latest
	filled int         // bytes of the next header that have passed
	skip   int         // bytes that come before the next header
}

// next returns what follows the next whole header in p, which begins with that frame's payload.
// Call it again with that, until it finds no header.
func (s *frameScanner) next(p []byte) (rest []byte, found bool) {
	skipped := min(s.skip, len(p))
	s.skip, p = s.skip-skipped, p[skipped:]
	n := copy(s.header[s.filled:], p)
	if s.filled += n; s.filled < frameHeaderLen {
		return nil, false
	}
	s.filled, s.skip = 0, s.header.length()
	return p[n:], true
}
