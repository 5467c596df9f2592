package orca

import (
	"encoding/base64"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/upstream"
)

// grpc-go's orca package wrote these. The first has requests_in_flight=7 alone. The second has
// it among other named metrics and standard fields, and a request cost of 99 with the same name.
const (
	alone  = "Qh0KEnJlcXVlc3RzX2luX2ZsaWdodBEAAAAAAAAcQA=="
	amidst = "CWZmZmZmZuY/Ih0KEnJlcXVlc3RzX2luX2ZsaWdodBEAAAAAAMBYQEIdChJyZXF1ZXN0c19pbl9mbGlnaHQRAAAAAAAAHEBCDQoCYWIRAAAAAAAA8D9JAAAAAAAA4D8="
)

const none = -1

func encode(message string) string { return base64.StdEncoding.EncodeToString([]byte(message)) }

func entry(fields string) string { return "\x42" + string([]byte{byte(len(fields))}) + fields }

func reports() map[string]int {
	const text, name = "TEXT named_metrics.requests_in_flight", "\x0a\x12requests_in_flight"
	seven := string(Message(7))
	return map[string]int{
		text + "=7":         7,
		text + ":7.0":       7,
		text + " = 6.6 , x": 7,
		text + "=1e2":       100,
		text + "=0":         0,
		text + "=-1":        none,
		text + "=NaN":       none,
		text + "=Inf":       none,
		text + "=1e18":      none,
		text + "=1e999":     none,
		text + "=":          none,
		text + "=7 x":       none,
		text + "_total=7":   none,
		text + "=7," + strings.Repeat(" ", maxReportBytes): none,

		"TEXT eps=2, new, named_metrics.a=1, named_metrics.requests_in_flight=7": 7,
		"TEXT utilization.requests_in_flight=7":                                  none,
		"TEXT requests_in_flight=7":                                              none,
		"named_metrics.requests_in_flight=7":                                     none,
		"":                                                                       none,

		`JSON {"eps": 2, "named_metrics": {"a": "NaN", "requests_in_flight": 7.0}}`: 7,
		`JSON {"namedMetrics": {"requests_in_flight": "7"}}`:                        7,
		`JSON {"named_metrics": {"requests_in_flight": null}}`:                      none,
		`JSON {"named_metrics": {"requests_in_flight": -7}}`:                        none,
		`JSON {"named_metrics": {"requests_in_flight": 7}`:                          none,
		`JSON {}`: none,

		"BIN " + alone:                                           7,
		"BIN " + amidst:                                          7,
		"BIN " + strings.TrimRight(amidst, "="):                  7,
		"BIN " + encode("\x18\x96\x01\x7d1234"+seven):            7, // after a varint and a fixed32
		"BIN " + encode(string(Message(3))+seven):                7,
		"BIN " + encode(entry(name)):                             0,
		"BIN " + encode(entry(name+"\x10\x07")):                  none,
		"BIN " + encode(entry(name+"\x11\x00")):                  none,
		"BIN " + encode(string(Message(-7))):                     none,
		"BIN " + encode(seven[:len(seven)-1]):                    none,
		"BIN " + encode(seven+"\x0b"):                            none,
		"BIN " + encode("\x42"+strings.Repeat("\xff", 9)+"\x01"): none, // the largest length
		"BIN " + encode(strings.Repeat("\xff", 11)):              none,
		"BIN ?": none,
	}
}

func reader(t *testing.T, name string) *Reader {
	r, err := NewReader(upstream.ShortestQueue, name, nil)
	require.NoError(t, err)
	return r
}

func countIn(name string, fields http.Header) int {
	r := Reader{metric: metric{namedField(), name}}
	if load := r.FromHeader(fields); load.Found() {
		return load.count()
	}
	return none
}

func TestEachFormIsReadAndBadReportsAreIgnored(t *testing.T) {
	for report, want := range reports() {
		assert.Equal(t, want, countIn(InFlight, http.Header{Header: {report}}), "%.100q", report)
		if object, ok := strings.CutPrefix(report, "JSON "); ok {
			assert.Equal(t, want, countIn(InFlight, http.Header{JSONHeader: {report}}), report)
			assert.Equal(t, want, countIn(InFlight, http.Header{JSONHeader: {object}, Header: {"TEXT eps=1"}}), report)
		}
	}
	assert.Equal(t, none, countIn(InFlight, nil))
	assert.Equal(t, 4, countIn("vllm:waiting", http.Header{Header: {"TEXT named_metrics.vllm=1, named_metrics.vllm:waiting=4.0"}}))
	assert.Zero(t, reader(t, "").FromMessages([]string{strings.Repeat(string(Message(7)), 1000)}), "too long")
}

func TestBinaryFieldComesFirst(t *testing.T) {
	assert.Equal(t, 7, countIn(InFlight, http.Header{Header: {Text(3)}, BinaryHeader: {alone}}))
	assert.Equal(t, 3, countIn(InFlight, http.Header{Header: {Text(3)}, BinaryHeader: {"?"}}))
}

func TestOurReportsAreWhatOthersWrite(t *testing.T) {
	assert.Equal(t, alone, encode(string(Message(7))))
	assert.Equal(t, "TEXT named_metrics.requests_in_flight=7", Text(7))
}

func TestReadingTextDoesNotAllocate(t *testing.T) {
	fields := http.Header{Header: {"TEXT cpu_utilization=0.7, named_metrics.requests_in_flight=12.0"}}
	r := &Reader{metric: metric{namedField(), InFlight}}
	assert.Zero(t, testing.AllocsPerRun(100, func() { r.FromHeader(fields); r.FromHeader(nil) }))
}

func TestUtilizationIsReadInEachForm(t *testing.T) {
	const half = "\x00\x00\x00\x00\x00\x00\xe0\x3f"
	for _, c := range []struct {
		name, report string
		want         float64
	}{
		{"cpu_utilization", "TEXT named_metrics.cpu_utilization=0.1, cpu_utilization=0.7", 0.7},
		{"cpu_utilization", "TEXT cpu_utilization=2", 2},
		{"cpu_utilization", "TEXT cpu_utilization=-0.7", none},
		{"cpu_utilization", `JSON {"cpuUtilization": 0.7}`, 0.7},
		{"cpu_utilization", "BIN " + amidst, 0.7},
		{"cpu_utilization", "BIN " + alone, none},
		{"orca.cpu_utilization", "TEXT cpu_utilization=0", 0},
		{"mem_utilization", `JSON {"cpu_utilization": 0.7, "mem_utilization": "0.5"}`, 0.5},
		{"mem_utilization", "BIN " + encode("\x11"+half), 0.5},
		{"mem_utilization", "BIN " + amidst, none},
		{"application_utilization", "BIN " + amidst, 0.5},
		{"application_utilization", "TEXT cpu_utilization=0.7", 0.7},
		{"utilization.gpu", "TEXT named_metrics.gpu=0.1, utilization.gpu=0.5", 0.5},
		{"utilization.gpu", `JSON {"utilization": {"gpu": 0.5}}`, 0.5},
		{"utilization.gpu", "BIN " + encode("\x2a\x0e\x0a\x03gpu\x11"+half), 0.5},
		{"named_metrics.cpu_utilization", "TEXT named_metrics.cpu_utilization=0.1, cpu_utilization=0.7", 0.1},
	} {
		want := Load{utilization, c.want}
		if c.want == none {
			want = Load{}
		}
		assert.Equal(t, want, reader(t, c.name).FromHeader(http.Header{Header: {c.report}}), "%s in %s", c.name, c.report)
	}
}

func TestValuesShowWhatANamedMetricMeasures(t *testing.T) {
	r := reader(t, "a.b")
	for _, step := range []struct {
		engines string
		want    Load
	}{
		{"1", Load{waiting, 1}},
		{"0 9 2", Load{waiting, 11}},
		{"2.5", Load{waiting, 2.5}},
		{"3 NaN 3", Load{}},
		{"0.25 0.75", Load{utilization, 0.5}},
		{"0", Load{utilization, 0}},
		{"1 1", Load{utilization, 1}},
		{"1.25", Load{utilization, 1.25}},
		{"4", Load{waiting, 4}},
		{"0", Load{waiting, 0}},
	} {
		report := "TEXT named_metrics.a.b=" + strings.ReplaceAll(step.engines, " ", ", named_metrics.a.b=")
		assert.Equal(t, step.want, r.FromHeader(http.Header{Header: {report}}), report)
	}
	assert.Equal(t, Load{inFlight, 7}, reader(t, InFlight).FromHeader(http.Header{Header: {Text(7)}}))
}

func TestNamesThatCannotWorkAreRefused(t *testing.T) {
	for name, want := range map[string]string{"": InFlight, "waiting": "waiting", "named_metrics.eps": "eps", "orca.a": "orca.a"} {
		assert.Equal(t, metric{namedField(), want}, reader(t, name).metric)
	}
	for reason, names := range map[string][]string{
		"must be one name":        {"a,b", "a=1", "a b", "named_metrics.", "named_metrics", "utilization"},
		"a rate":                  {"rps", "rps_fractional", "eps", "orca.eps"},
		"the cost of one request": {"request_cost.db"},
		"spells cpu_utilization.": {"cpuUtilization", "CPU_UTILIZATION", "cpu-utilisation"},
		"spells mem_utilization.": {"memory_utilization"},
		"spells named_metrics.a.": {"namedMetrics.a"},
	} {
		for _, name := range names {
			_, err := NewReader(upstream.ShortestQueue, name, nil)
			assert.ErrorContains(t, err, reason, name)
		}
	}
	r, err := NewReader(upstream.LeastLoaded, "", nil)
	require.NoError(t, err)
	assert.Nil(t, r)
	_, err = NewReader("", "waiting", nil)
	assert.ErrorContains(t, err, `needs the policy "shortest-queue"`)
}

func TestMetricThatNobodyReportsIsLoggedOnce(t *testing.T) {
	for name, want := range map[string]int{"": 0, "waiting": 0, "wating": 1} {
		var log strings.Builder
		r, err := NewReader(upstream.ShortestQueue, name, slog.New(slog.NewTextHandler(&log, nil)))
		require.NoError(t, err)
		r.FromHeader(http.Header{Header: {"TEXT named_metrics.waiting=0"}})
		for range 3 * missesBeforeWarning {
			r.FromHeader(nil)
		}
		assert.Equal(t, want, strings.Count(log.String(), "metric=named_metrics."), name)
	}
}

// FuzzReport checks that any report gives a count in range or none, and that a count
// survives being written again.
func FuzzReport(f *testing.F) {
	for report := range reports() {
		f.Add(report)
	}
	f.Add(string(Message(7)))
	f.Fuzz(func(t *testing.T, report string) {
		for _, fields := range []http.Header{{Header: {report}}, {JSONHeader: {report}}, {BinaryHeader: {encode(report)}}} {
			used := reader(t, "application_utilization").FromHeader(fields).value
			require.True(t, used >= 0 && used <= maxCount, used)
			if count := countIn(InFlight, fields); count != none {
				require.True(t, count >= 0 && count <= maxCount, count)
				require.Equal(t, count, countIn(InFlight, http.Header{Header: {Text(count)}}))
				require.Equal(t, count, countIn(InFlight, http.Header{BinaryHeader: {encode(string(Message(count)))}}))
			}
		}
	})
}
