package discovery_test

import (
	"context"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/upstream"
)

func TestMapConvertsAMemberAgainOnlyWhenItChanges(t *testing.T) {
	t.Parallel()
	host, instance, conversions := "a", "", -1
	source := discovery.Map(func(context.Context) ([]upstream.Member[*url.URL], error) {
		return []upstream.Member[*url.URL]{{ID: "db", Instance: instance, Value: &url.URL{Host: host}}}, nil
	}, func(*url.URL) int { conversions++; return conversions })
	for _, step := range []struct {
		host, instance string
		want           int
	}{{"a", "", 0}, {"a", "", 1}, {"a", "", 1}, {"b", "", 2}, {"b", "new", 3}, {"b", "new", 3}} {
		host, instance = step.host, step.instance
		list, err := source(t.Context())
		require.NoError(t, err)
		assert.Equal(t, step.want, list[0].Value)
	}
}

func TestMapTakesValuesThatCannotBeCompared(t *testing.T) {
	t.Parallel()
	ports := []int{80}
	source := discovery.Map(func(context.Context) ([]upstream.Member[[]int], error) {
		return []upstream.Member[[]int]{{ID: "a", Value: ports}}, nil
	}, func(ports []int) int { return ports[0] })
	for _, ports[0] = range []int{80, 81} {
		list, err := source(t.Context())
		require.NoError(t, err)
		assert.Equal(t, ports[0], list[0].Value)
	}
}
