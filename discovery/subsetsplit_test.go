package discovery_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/upstream"
)

func TestSubsetOfASplitIsRefused(t *testing.T) {
	t.Parallel()
	feed := func(context.Context, func([]upstream.Member[int]) error) error { return errors.New("it was run") }
	split, err := discovery.NewSplit(map[string]discovery.Feed[int]{"a": feed}, map[string]int{"a": 1})
	require.NoError(t, err)
	assert.ErrorContains(t, discovery.Subset(split.Feed(), 1)(t.Context(), nil), "a subset of each of its feeds")
}
