package proxy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/rota/rota/rotahttp/internal/wire"
)

// switchProtocols passes a 101 on, and then carries bytes both ways until both sides
// have finished. It returns an error only if the tunnel could not be set up.
func (c *clientSide) switchProtocols(cutOff context.Context, out *http.Request, r *http.Response) error {
	offered, chosen := protocols(out.Header["Upgrade"]), protocols(r.Header["Upgrade"])
	backend, writable := r.Body.(io.ReadWriteCloser)
	if !writable || len(chosen) == 0 || slices.ContainsFunc(chosen, func(p string) bool { return !slices.Contains(offered, p) }) {
		return fmt.Errorf("the backend switched to %.80q when %.80q was offered", chosen, offered)
	}
	c.beginFinal()
	client, buffered, err := http.NewResponseController(c.writer).Hijack()
	if err != nil {
		return fmt.Errorf("taking over the client's connection: %w", err)
	}
	closeBoth := func() {
		client.Close()
		backend.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(c.request.Context(), closeBoth)()
	defer context.AfterFunc(cutOff, closeBoth)()

	header := c.writer.Header()
	copyEndToEnd(header, r.Header, r.Header["Connection"], false)
	header["Connection"], header["Upgrade"] = []string{"Upgrade"}, r.Header["Upgrade"]
	delete(header, "Content-Length")
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n") // Flush reports any error
	_ = header.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	if err := buffered.Flush(); err != nil {
		return fmt.Errorf("writing to the client: %w", err)
	}

	// The client may have sent its first bytes together with the request.
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	carry := func(to io.Writer, from io.Reader) {
		if _, err := io.Copy(to, from); err != nil || wire.CloseWrite(to) != nil {
			closeBoth()
		}
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		carry(backend, io.MultiReader(bytes.NewReader(early), client))
	}()
	carry(client, backend)
	<-sent
	return nil
}
