package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/upstream"
)

func rota(t *testing.T, line string) (string, error) {
	t.Helper()
	var out strings.Builder
	err := run(t.Context(), strings.Fields(line), &out, io.Discard)
	return out.String(), err
}

func TestIDDecodesWhatItMakes(t *testing.T) {
	t.Parallel()
	made, err := rota(t, "id --count 2 --worker 7 --datacenter 3")
	require.NoError(t, err)
	decoded, err := rota(t, "id "+made)
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(decoded, "datacenter=3 worker=7"), decoded)
}

func TestIDNamesTheLayoutThatItAssumed(t *testing.T) {
	t.Parallel()
	for line, assumed := range map[string]bool{"id 42": true, "id 42 --layout default": false} {
		var note strings.Builder
		require.NoError(t, run(t.Context(), strings.Fields(line), io.Discard, &note))
		assert.Equal(t, assumed, strings.Contains(note.String(), "layout default"), line)
	}
}

func TestVersionNamesTheBuild(t *testing.T) {
	t.Parallel()
	out, err := rota(t, "--version")
	require.NoError(t, err)
	assert.Regexp(t, `^rota (\(devel\)|v\d\S+) go1\.`, out)
}

func TestFlagsMayFollowOperands(t *testing.T) {
	t.Parallel()
	out, err := rota(t, "id 1541815603606036480 --layout Twitter")
	require.NoError(t, err)
	assert.Equal(t, "1541815603606036480 time=2022-06-28T16:07:40.105Z datacenter=11 worker=26 sequence=0\n", out)
}

func TestMistakesNameTheirCause(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"":                                     "no command",
		"ids":                                  `unknown command "ids"`,
		"demo now":                             `unexpected argument "now"`,
		"id --layout other":                    "must be default, twitter",
		"id --worker 32":                       "from 0 to 31",
		"proxy":                                "exactly one way",
		"proxy a:1 --backends b":               "exactly one way",
		"proxy localhost":                      "needs a port",
		"proxy a:1 --listen here":              "must be host:port",
		"proxy a:1 --policy best":              "must be one of mutex",
		"proxy a:1 --key header":               "must be header:NAME",
		"proxy a:1 --key path --policy atomic": "ignores affinity keys",
		"proxy a:1 --trusted-proxies all":      "such as 10.0.0.0/8",
		"proxy a:1 --response-timeout 5":       "such as 500ms",
		"proxy --backends missing.txt":         "missing.txt",
		"compare --nodes 1":                    "from 2 to 10000",
		"id 12x":                               `"12x" is not a decimal number`,
	} {
		_, err := rota(t, line)
		assert.ErrorContains(t, err, want, line)
	}
}

func TestHelpShowsExamplesAndFlags(t *testing.T) {
	t.Parallel()
	out, err := rota(t, "id --help")
	require.ErrorIs(t, err, flag.ErrHelp)
	assert.Contains(t, out, "Examples:")
	assert.Contains(t, out, "-datacenter")
}

func TestIDStoreAssignsAWorkerThatIsNotInUse(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store, err := snowflake.NewFileStore(dir)
	require.NoError(t, err)
	other, err := snowflake.Open(t.Context(), store, snowflake.Config{})
	require.NoError(t, err)
	defer other.Close()
	for flags, want := range map[string]string{"": "datacenter=0 ", "--datacenter 2 --worker 9": "datacenter=2 worker=9 "} {
		made, err := rota(t, "id --id-store "+dir+" "+flags)
		require.NoError(t, err)
		decoded, err := rota(t, "id "+made)
		require.NoError(t, err)
		assert.Contains(t, decoded, want)
		assert.NotContains(t, decoded, fmt.Sprintf("datacenter=0 worker=%d ", other.Stats().Worker))
	}
}

func TestCompareGivesATableOrJSON(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it makes millions of picks, so make test runs it without the race detector")
	}
	table, err := rota(t, "compare --duration 100ms")
	require.NoError(t, err)
	assert.Regexp(t, `(?m)^consistent +[\d.]+ +[\d.]+ +1\.0\d× +1[01](\.\d)?% `, table)

	text, err := rota(t, "compare --duration 100ms --nodes 4 --json")
	require.NoError(t, err)
	var report struct {
		Policies []struct {
			Policy string
			Moved  *float64 `json:"keys_moved_percent"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(text), &report))
	require.Len(t, report.Policies, len(upstream.Policies()))
	assert.Nil(t, report.Policies[0].Moved)
	assert.InDelta(t, 80, *report.Policies[4].Moved, 2, "hash")
	assert.InDelta(t, 20, *report.Policies[6].Moved, 2, "consistent")
}
