package gateway

import "time"

// From RFC 9113, sections 3.4, 4.1 and 6.
const (
	preface           = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	frameHeaderSize   = 9
	headersFrame      = 0x1
	continuationFrame = 0x9
	endHeadersFlag    = 0x4
)

// A headerWatch applies the header timeout to an h2c client, which net/http does only
// for HTTP/1. It follows the frames just enough to see where headers begin and end.
// As in HTTP/1, the time for the first request runs from the connection's start.
type headerWatch struct {
	limit time.Duration
	timer *time.Timer

	// These are used only by the connection's reader.
	notH2C      bool
	prefaceSeen int
	header      [frameHeaderSize]byte // of the current frame
	headerSeen  int
	payloadLeft int
	waiting     bool // the timer runs
}

func (w *headerWatch) start(limit time.Duration, cutOff func()) {
	w.limit, w.timer, w.waiting = limit, time.AfterFunc(limit, cutOff), true
}

// saw is given every byte that the client sends.
func (w *headerWatch) saw(p []byte) {
	for len(p) > 0 && !w.notH2C {
		var n int
		switch {
		case w.prefaceSeen < len(preface):
			n = min(len(p), len(preface)-w.prefaceSeen)
			if w.notH2C = string(p[:n]) != preface[w.prefaceSeen:][:n]; w.notH2C {
				w.timer.Stop()
			}
			w.prefaceSeen += n
		case w.headerSeen < frameHeaderSize:
			n = copy(w.header[w.headerSeen:], p)
			if w.headerSeen += n; w.headerSeen == frameHeaderSize {
				w.beginFrame()
			}
		default:
			n = min(len(p), w.payloadLeft)
			w.payloadLeft -= n
		}
		if p = p[n:]; w.headerSeen == frameHeaderSize && w.payloadLeft == 0 {
			w.endFrame()
		}
	}
}

func (w *headerWatch) beginFrame() {
	w.payloadLeft = int(w.header[0])<<16 | int(w.header[1])<<8 | int(w.header[2])
	if w.header[3] == headersFrame && !w.waiting {
		w.waiting = true
		w.timer.Reset(w.limit)
	}
}

func (w *headerWatch) endFrame() {
	w.headerSeen = 0
	if kind := w.header[3]; (kind == headersFrame || kind == continuationFrame) && w.header[4]&endHeadersFlag != 0 {
		w.waiting = false
		w.timer.Stop()
	}
}
