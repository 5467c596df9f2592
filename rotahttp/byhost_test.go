package rotahttp_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/rotahttp"
)

// A namedTransport fails with its name.
type namedTransport string

func (n namedTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New(string(n))
}

func TestByHostPrefersThePortThenTheNameThenTheDefault(t *testing.T) {
	t.Parallel()
	client := &http.Client{Transport: rotahttp.ByHost{
		"users:9000": namedTransport("port"), "users": namedTransport("name"), "": namedTransport("default"),
		"myService": namedTransport("capitals"), "web:80": namedTransport("usual port"),
	}}
	for target, want := range map[string]string{
		"users:9000": "port", "Users:80": "name", "users": "name", "users.example": "default",
		"myService": "capitals", "myservice": "capitals", "web": "usual port", "web:81": "default",
	} {
		_, err := client.Get("http://" + target)
		assert.EqualError(t, errors.Unwrap(err), want, target)
	}
}

func ExampleByHost() {
	users, _ := rotahttp.NewTransport(nil, rotahttp.Config{})
	defer users.Close()
	client := &http.Client{Transport: rotahttp.ByHost{"users": users}}
	_, err := client.Get("http://orders/")
	fmt.Println(err)
	// Output: Get "http://orders/": rotahttp: ByHost has no transport for "orders"
}
