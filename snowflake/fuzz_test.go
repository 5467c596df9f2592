package snowflake_test

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/snowflake"
)

func FuzzIDText(f *testing.F) {
	for _, seed := range []string{"0", "9223372036854775807", "9223372036854775808", `"12"`, "-1", "1e3", "null"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := snowflake.ParseID(text); err == nil {
			require.Equal(t, strings.TrimLeft(text, "0"), strings.TrimLeft(id.String(), "0"))
		}
		id := snowflake.ID(7)
		if err := json.Unmarshal([]byte(text), &id); err != nil {
			require.EqualValues(t, 7, id)
		}
		require.GreaterOrEqual(t, id, snowflake.ID(0))
	})
}

// The checksum is made to fit, or the fuzzer would never get past it. A record is
// either refused and left alone, or its ceiling is honoured.
func FuzzWorkerRecord(f *testing.F) {
	const layout = `{"layout":{"epoch":"1999-01-01T00:00:00Z","tick_ns":1000000,"bits":[41,0,1,12]},`
	for _, rest := range []string{`"ceiling":5}`, `"floor":9,"ceiling":18446744073709551615}`, `"revision":18446744073709551615}`} {
		f.Add("0-0", layout+rest)
	}
	f.Fuzz(func(t *testing.T, key, data string) {
		synctest.Test(t, func(t *testing.T) {
			record := fmt.Appendf(nil, `{"version":1,"crc32":%d,"data":%s}`, crc32.ChecksumIEEE([]byte(data)), data)
			store, cfg := &memory{records: map[string][]byte{key: record}}, snowflake.Config{Layout: withWorkerBits(1)}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			g, err := snowflake.Open(ctx, store, cfg)
			if err != nil {
				require.Equal(t, map[string][]byte{key: record}, store.records)
				return
			}
			defer g.Close()
			id, err := g.Next()
			require.NoError(t, err)
			var stored struct{ Ceiling uint64 }
			require.NoError(t, json.Unmarshal([]byte(data), &stored))
			if parts := cfg.Layout.Decode(id); key == fmt.Sprint("0-", parts.Worker) {
				require.Greater(t, uint64(parts.Time.Sub(cfg.Layout.Epoch)/time.Millisecond), stored.Ceiling)
			}
		})
	})
}
