package snowflake_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/snowflake"
)

const sample snowflake.ID = 1541815603606036481

func TestJSONWritesAStringAndReadsAStringOrNumber(t *testing.T) {
	t.Parallel()
	text, err := json.Marshal(map[snowflake.ID]snowflake.ID{1: sample})
	require.NoError(t, err)
	assert.JSONEq(t, `{"1":"1541815603606036481"}`, string(text))

	var ids []snowflake.ID
	require.NoError(t, json.Unmarshal([]byte(`["1541815603606036481", 1541815603606036481, null]`), &ids))
	assert.Equal(t, []snowflake.ID{sample, sample, 0}, ids)

	for _, bad := range []string{`""`, `"x"`, `-1`, `1.5`, `1e3`, `true`, `"9223372036854775808"`} {
		id := sample
		require.ErrorContains(t, json.Unmarshal([]byte(bad), &id), "decimal number", bad)
		assert.Equal(t, sample, id)
	}
}

func TestSQLStoresAnIntegerAndReadsIntegersOrText(t *testing.T) {
	t.Parallel()
	value, err := sample.Value()
	require.NoError(t, err)
	assert.Equal(t, int64(sample), value)

	var fromInteger, fromText snowflake.ID
	require.NoError(t, fromInteger.Scan(value))
	require.NoError(t, fromText.Scan([]byte(sample.String())))
	assert.Equal(t, []snowflake.ID{sample, sample}, []snowflake.ID{fromInteger, fromText})

	require.ErrorContains(t, fromText.Scan(nil), "sql.Null[snowflake.ID]")
	require.ErrorContains(t, fromText.Scan(int64(-1)), `"-1"`)
	require.Error(t, fromText.Scan(float64(sample)), "a float has lost digits")
}
