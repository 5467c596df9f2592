// Package dnstest is a DNS server on loopback, for tests.
package dnstest

import (
	"context"
	"encoding/binary"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Record is a type and its data.
type Record struct {
	kind uint16
	data []byte
	code byte // in place of an answer, unless it is 0
}

// IP returns an A or AAAA record.
func IP(text string) Record {
	ip := netip.MustParseAddr(text)
	if ip.Is4() {
		return Record{kind: 1, data: ip.AsSlice()}
	}
	return Record{kind: 28, data: ip.AsSlice()}
}

// SRV returns an SRV record, whose target ends in a dot.
func SRV(priority, weight, port uint16, target string) Record {
	data, _ := binary.Append(nil, binary.BigEndian, []uint16{priority, weight, port})
	for label := range strings.SplitSeq(target, ".") {
		data = append(append(data, byte(len(label))), label...)
	}
	return Record{kind: 33, data: data}
}

// The response codes for [Fails].
const (
	ServerFailure = 2
	Refused       = 5
)

// Fails returns a record that makes each question for the type of like get a response code.
func Fails(like Record, code byte) Record { return Record{kind: like.kind, code: code} }

// A Server answers over UDP until its test ends.
type Server struct {
	Address string
	test    context.Context

	mu      sync.Mutex
	records map[string][]Record // nil for a name that gets SERVFAIL
	lose    string              // the name whose next question gets no answer
}

// Start starts a server that knows no names.
func Start(t testing.TB) *Server {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	s := &Server{Address: conn.LocalAddr().String(), test: t.Context(), records: map[string][]Record{}}
	var serving sync.WaitGroup
	t.Cleanup(func() { _ = conn.Close(); serving.Wait() })
	serving.Go(func() {
		query := make([]byte, 1500)
		for {
			n, from, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			if reply := s.answer(query[:n]); reply != nil {
				_, _ = conn.WriteTo(reply, from)
			}
		}
	})
	return s
}

// Set replaces the records of a name that ends in a dot. With none, the server
// fails every question about it.
func (s *Server) Set(name string, records ...Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records[name] = records
}

// LoseNext leaves the next question about a name unanswered.
func (s *Server) LoseNext(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lose = name
}

// Resolver returns a resolver that asks only this server.
func (s *Server) Resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "udp", s.Address)
		if err == nil { // a lookup that was cancelled would wait on for its answer
			context.AfterFunc(s.test, func() { conn.Close() })
		}
		return conn, err
	}}
}

// answer follows RFC 1035, section 4.1.
func (s *Server) answer(query []byte) []byte {
	name, end := "", 12
	for ; query[end] != 0; end += 1 + int(query[end]) {
		name += string(query[end+1:][:query[end]]) + "."
	}
	kind := binary.BigEndian.Uint16(query[end+1:])
	reply := append([]byte{query[0], query[1], 0x85, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[12:end+5]...)

	s.mu.Lock()
	defer s.mu.Unlock()
	if name == s.lose {
		s.lose = ""
		return nil
	}
	records, known := s.records[name]
	if !known {
		reply[3] |= 3 // NXDOMAIN
	} else if records == nil {
		reply[3] |= 2 // SERVFAIL
	}
	for _, r := range records {
		if r.kind == kind && r.code != 0 {
			reply[3] |= r.code
		} else if r.kind == kind {
			reply[7]++
			reply, _ = binary.Append(reply, binary.BigEndian, []uint16{0xc00c, kind, 1, 0, 0, uint16(len(r.data))})
			reply = append(reply, r.data...)
		}
	}
	return reply
}
