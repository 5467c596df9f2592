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
	}
	for i, a := range values {
		for j, b := range values {
			assert.Equal(t, i == j, sameValue(new(a()), new(b())), "%v and %v", a(), b())
		}
	}
}
