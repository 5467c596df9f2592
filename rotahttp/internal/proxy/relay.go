package proxy

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/rota/rota/internal/base/eof"
	"github.com/rota/rota/rotahttp/internal/loadreport"
	"github.com/rota/rota/rotahttp/internal/wire"
)

// relay passes a final response on to the client.
func (c *clientSide) relay(r *http.Response, buffer []byte) error {
	c.beginFinal()
	header, connection := c.writer.Header(), r.Header["Connection"]
	copyEndToEnd(header, r.Header, connection, false)
	if _, typed := header["Content-Type"]; !typed {
		header["Content-Type"] = nil // or the server would guess one
	}
	if r.StatusCode == http.StatusUpgradeRequired && c.request.ProtoMajor == 1 && r.Header["Upgrade"] != nil {
		header["Upgrade"] = r.Header["Upgrade"] // a 426 must say to what
		header.Add("Connection", "Upgrade")
	}
	for name := range r.Trailer {
		if c.passesTrailer(name, connection) {
			header.Add("Trailer", name)
			if c.request.ProtoMajor == 1 && c.request.ProtoMinor > 0 {
				delete(header, "Content-Length") // in HTTP/1, only chunks can have a trailer
			}
		}
	}
	c.writer.WriteHeader(r.StatusCode)

	if err := c.copyBody(r, buffer); err != nil || len(r.Trailer) == 0 {
		return err
	}
	// Without a flush, the server would give a short body a length, and so no trailer.
	_ = http.NewResponseController(c.writer).Flush()
	delete(header, "Trailer")
	for name, values := range r.Trailer {
		if c.passesTrailer(name, connection) && name != idHeader {
			delete(header, name) // or a header of the same name would be sent again
			header[http.TrailerPrefix+name] = values
		}
	}
	return nil
}

func (c *clientSide) passesTrailer(name string, connection []string) bool {
	return !isHopByHop(name, connection) && (!c.hidesLoad || !loadreport.IsField(name))
}

func (c *clientSide) copyBody(r *http.Response, buffer []byte) error {
	var to io.Writer = c.writer
	// An empty response must not be flushed early: gRPC needs its head to end the stream.
	if !wire.IsBuffered(r.Body) && r.ContentLength != 0 {
		stream := newStreamWriter(c.writer, c.stallLimit)
		stream.beginBody(r.ContentLength < 0)
		defer c.limitLastWrite()
		defer stream.close()
		to = stream
	} else {
		c.limitLastWrite()
	}
	for {
		n, err := r.Body.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return fmt.Errorf("writing to the client: %w", err)
			}
		}
		if eof.Is(err) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading from the backend: %w", err)
		}
	}
}

// limitLastWrite sets the stall limit for what an HTTP/2 server holds, and writes only after
// the handler has returned. There a client can refuse even the first byte.
func (c *clientSide) limitLastWrite() {
	if c.request.ProtoMajor == 1 || c.stallLimit == 0 {
		return
	}
	if server, _ := c.request.Context().Value(http.ServerContextKey).(*http.Server); server == nil || server.WriteTimeout == 0 {
		_ = http.NewResponseController(c.writer).SetWriteDeadline(time.Now().Add(c.stallLimit))
	}
}
