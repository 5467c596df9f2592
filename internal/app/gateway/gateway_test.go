package gateway

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/rotahttp"
)

func TestRunRefusesAMissingTimeout(t *testing.T) {
	for _, cfg := range []Config{
		{HeaderTimeout: time.Second},
		{Handler: rotahttp.HandlerConfig{ClientTimeout: time.Second}},
	} {
		assert.ErrorContains(t, Run(t.Context(), cfg), "must be above zero")
	}
}
