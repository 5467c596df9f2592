package rotahttp_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/rotahttp"
)

func TestHealthHooksChangeTheRequestAndJudgeTheResponse(t *testing.T) {
	t.Parallel()
	says := func(status int, state string) *backend {
		return serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, r.Method, " ", r.Host, " ", r.Header.Get("Authorization"), " ", state)
		})
	}
	r := newRig(t, members(says(429, "standby"), says(200, "sealed")), config{
		HealthPath: "/health",
		HealthRequest: func(r *http.Request) {
			r.Method, r.Host = http.MethodPost, "vault"
			r.Header.Set("Authorization", "token")
		},
		HealthResponse: func(r *http.Response, body []byte) error {
			if string(body) != "POST vault token standby" {
				return fmt.Errorf("%d %s", r.StatusCode, body)
			}
			return nil
		},
	})
	eventually(t, func() bool { return r.stat(0).LastCheck == "passed" && r.stat(1).LastCheck == "failed" })
	assert.Equal(t, "200 POST vault token sealed", r.stat(1).LastError)
}

func TestHealthHooksNeedACheck(t *testing.T) {
	t.Parallel()
	_, err := rotahttp.NewTransport(nil, config{HealthRequest: func(*http.Request) {}})
	assert.ErrorContains(t, err, "HealthRequest needs")
	_, err = rotahttp.NewTransport(nil, config{HealthGRPC: true, HealthResponse: func(*http.Response, []byte) error { return nil }})
	assert.ErrorContains(t, err, "HealthResponse needs")
}
