package rotaprom_test

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/fleet/rotaprom"
	"github.com/rota/rota/upstream"
)

func TestLabelsShowNoPasswordOrQueryAndStayDistinct(t *testing.T) {
	group, err := upstream.New([]upstream.Member[int]{{ID: "redis://:secret@a?db=1"}, {ID: "redis://:secret@a?db=2"}}, upstream.Config[int]{})
	require.NoError(t, err)
	defer group.Close()
	assert.NoError(t, testutil.CollectAndCompare(rotaprom.Group("g", group), strings.NewReader(`
# HELP rota_member_in_flight Its open leases.
# TYPE rota_member_in_flight gauge
rota_member_in_flight{group="g",member="redis://...@a?..."} 0
rota_member_in_flight{group="g",member="redis://...@a?... (2)"} 0
`), "rota_member_in_flight"))
}
