package rota_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
)

func TestPickWithTicketSharesTheRotationWithPick(t *testing.T) {
	var p rota.Atomic[int]
	_, _, err := p.PickWithTicket()
	require.ErrorIs(t, err, rota.ErrNoNodes)

	p.Update([]int{10, 11, 12})
	assert.Equal(t, 10, pick(t, &p, rota.NoKey))
	node, ticket, err := p.PickWithTicket()
	require.NoError(t, err)
	assert.Equal(t, 11, node)
	assert.EqualValues(t, 1, ticket)
	assert.Equal(t, 12, pick(t, &p, rota.NoKey))
}
