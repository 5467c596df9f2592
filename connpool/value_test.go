package connpool

import (
	"net"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhichValuesLeadToTheSameServer(t *testing.T) {
	type target struct {
		hosts []string
		dial  func(string, string) (net.Conn, error)
	}
	type database struct {
		url  *url.URL
		addr net.Addr
	}
	// Each function makes its value anew, as discovery does.
	values := []func() any{
		func() any { return nil },
		func() any { return "a" },
		func() any { return "b" },
		func() any { return &url.URL{Host: "a"} },
		func() any { return &url.URL{Host: "b"} },
		func() any { return &net.TCPAddr{Port: 1} },
		func() any { return target{[]string{"a"}, net.Dial} },
		func() any { return target{[]string{"b"}, net.Dial} },
		func() any { return target{[]string{"a", "b"}, net.Dial} },
		func() any { return database{} },
		func() any { return database{url: &url.URL{Host: "a", User: url.UserPassword("me", "old")}} },
		func() any { return database{url: &url.URL{Host: "a", User: url.UserPassword("me", "new")}} },
		func() any { return database{addr: &net.TCPAddr{IP: net.IPv4(10, 0, 0, 1)}} },
		func() any { return database{addr: &net.TCPAddr{IP: net.IPv4(10, 0, 0, 2)}} },
	}
	for i, a := range values {
		for j, b := range values {
			assert.Equal(t, i == j, sameValue(new(a()), new(b())), "%v and %v", a(), b())
		}
	}
}
