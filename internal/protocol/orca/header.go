package orca

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
)

// The fields, as keys of an [http.Header].
const (
	Header       = "Endpoint-Load-Metrics"        // "TEXT ", "JSON " or "BIN ", and a report
	BinaryHeader = "Endpoint-Load-Metrics-Bin"    // a report as after "BIN "
	JSONHeader   = "Endpoint-Load-Metrics-Json"   // a report as after "JSON ", with that prefix or without
	FormatHeader = "Endpoint-Load-Metrics-Format" // in a request; vLLM sends no report without it
)

// IsField reports whether a field, named in its canonical form, holds a report.
func IsField(name string) bool { return name == Header || name == BinaryHeader || name == JSONHeader }

// HasReport reports whether any of the fields holds a report.
func HasReport(fields http.Header) bool {
	return fields[Header] != nil || fields[BinaryHeader] != nil || fields[JSONHeader] != nil
}

// Drop removes every report from the fields.
func Drop(fields http.Header) {
	delete(fields, Header)
	delete(fields, BinaryHeader)
	delete(fields, JSONHeader)
}

// Text returns a value for [Header] that has only [InFlight].
func Text(inFlight int) string {
	return "TEXT " + namedMetrics + "." + InFlight + "=" + strconv.Itoa(inFlight)
}

// fromHeader takes the first field that has the metric. As in Envoy, the binary
// field comes first. Only the first value of each field is read.
func (m metric) fromHeader(fields http.Header) values {
	v := m.fromBase64(firstReport(fields[BinaryHeader]))
	if v.count > 0 {
		return v
	}
	switch form, report, _ := strings.Cut(firstReport(fields[Header]), " "); form {
	case "TEXT":
		v = m.fromText(report)
	case "JSON":
		v = m.fromJSON(report)
	case "BIN":
		v = m.fromBase64(report)
	}
	if v.count > 0 {
		return v
	}
	return m.fromJSON(strings.TrimPrefix(firstReport(fields[JSONHeader]), "JSON "))
}

func firstReport(values []string) string {
	if len(values) == 0 || len(values[0]) > maxReportBytes {
		return ""
	}
	return values[0]
}

// fromText does not judge the other pairs, so that a name added to ORCA later does no harm.
func (m metric) fromText(report string) (v values) {
	for pair := range strings.SplitSeq(report, ",") {
		at := strings.LastIndexAny(pair, "=:") // the last, since a name may have a colon
		if at < 0 {
			continue
		}
		if name, key, _ := strings.Cut(strings.TrimSpace(pair[:at]), "."); name == m.name && key == m.key {
			if v = v.withText(strings.TrimSpace(pair[at+1:])); v.count == 0 {
				break
			}
		}
	}
	return v
}

// fromJSON follows protobuf's JSON, where a field has two spellings and a number may be quoted.
func (m metric) fromJSON(report string) values {
	if report == "" {
		return values{}
	}
	value := lookUp([]byte(report), m.name, m.camelName)
	if m.key != "" {
		value = lookUp(value, m.key)
	}
	return values{}.withText(strings.Trim(string(value), `"`))
}

// lookUp returns the value of the first of the names that a JSON object has, or nil.
func lookUp(object []byte, names ...string) []byte {
	var members map[string]json.RawMessage
	if json.Unmarshal(object, &members) != nil {
		return nil
	}
	for _, name := range names {
		if value, found := members[name]; found {
			return value
		}
	}
	return nil
}

// fromBase64 takes a report with padding or without. grpc-go leaves it out.
func (m metric) fromBase64(report string) values {
	if report == "" {
		return values{}
	}
	message, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(report, "="))
	if err != nil {
		return values{}
	}
	return m.fromMessage(message)
}
