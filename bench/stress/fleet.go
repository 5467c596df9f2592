package main

import (
	"context"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

type backend struct {
	address string
	server  *http.Server
	hung    atomic.Bool
}

func (b *backend) start() {
	listener, err := net.Listen("tcp", b.address)
	for ; err != nil; listener, err = net.Listen("tcp", b.address) {
		b.address = "127.0.0.1:0" // a client's socket has taken its port meanwhile
	}
	b.address, b.server = listener.Addr().String(), &http.Server{Handler: b}
	go b.server.Serve(listener) //nolint:errcheck // It ends by being closed.
}

func (b *backend) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	if time.Sleep(5 * time.Millisecond); b.hung.Load() {
		<-r.Context().Done()
	}
}

type fleet struct {
	file     string
	backends []*backend
}

func newFleet(file string, size int) *fleet {
	f := &fleet{file: file}
	for range size {
		b := &backend{address: "127.0.0.1:0"}
		b.start()
		f.backends = append(f.backends, b)
	}
	f.publish()
	return f
}

func (f *fleet) publish() {
	var list strings.Builder
	for _, b := range f.backends {
		list.WriteString(b.address + "\n")
	}
	if err := errors.Join(os.WriteFile(f.file+".new", []byte(list.String()), 0o600), os.Rename(f.file+".new", f.file)); err != nil {
		log.Fatal(err)
	}
}

// misbehave harms a quarter of the backends for three seconds in every five.
func (f *fleet) misbehave(ctx context.Context) {
	random := rand.New(rand.NewPCG(1, 2))
	for ; ctx.Err() == nil; time.Sleep(2 * time.Second) {
		var mend []func()
		for _, i := range random.Perm(len(f.backends))[:max(len(f.backends)/4, 1)] {
			switch b := f.backends[i]; random.IntN(3) {
			case 0:
				_ = b.server.Close()
				mend = append(mend, b.start)
			case 1:
				b.hung.Store(true)
				mend = append(mend, func() { b.hung.Store(false) })
			default:
				// The old one stays up, so that it is for the proxy to close its connections.
				f.backends[i] = &backend{address: "127.0.0.1:0"}
				f.backends[i].start()
			}
		}
		f.publish()
		time.Sleep(3 * time.Second)
		for _, mend := range mend {
			mend()
		}
		f.publish()
	}
}
