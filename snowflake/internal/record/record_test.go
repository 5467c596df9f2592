package record

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzDecode(f *testing.F) {
	type counter struct {
		Next int64 `json:"next"`
	}
	f.Add(Encode(counter{5001}))
	f.Fuzz(func(t *testing.T, wrapped []byte) {
		value, err := Decode[counter](wrapped)
		if err != nil {
			require.Regexp(t, "^it (is damaged|has version)", err.Error())
			return
		}
		again, err := Decode[counter](Encode(value))
		require.NoError(t, err)
		require.Equal(t, value, again)
	})
}
