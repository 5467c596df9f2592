package orca

import (
	"encoding/binary"
	"math"
)

// MetadataKey is the gRPC trailer whose value is a message.
const MetadataKey = "endpoint-load-metrics-bin"

// A message is an xds.data.orca.v3.OrcaLoadReport in protobuf's binary form. We need one of
// its fields, so it is read and written here with no protobuf library.

// A field's tag is its number, and then three bits for its wire type.
const (
	varintType  = 0
	fixed64Type = 1
	bytesType   = 2
	fixed32Type = 5

	namedMetricTag = namedMetricsNumber<<3 | bytesType // one entry of the map named_metrics, which has:
	nameTag        = 1<<3 | bytesType                  // a string
	valueTag       = 2<<3 | fixed64Type                // and a double
)

// Message returns a message that has only [InFlight].
func Message(inFlight int) []byte {
	const entryBytes = 2 + len(InFlight) + 1 + 8 // under 128, so each length is one byte
	message := append(make([]byte, 0, 2+entryBytes), namedMetricTag, byte(entryBytes), nameTag, byte(len(InFlight)))
	message = append(append(message, InFlight...), valueTag)
	return binary.LittleEndian.AppendUint64(message, math.Float64bits(float64(inFlight)))
}

// fromMessage finds the metric in a message that is whole. As always in protobuf, the last value
// counts. A writer leaves out a field that is 0, but as in Envoy that is taken as no report:
// a server that never sets the field must not look idle.
func (m metric) fromMessage(message []byte) (v values) {
	if len(message) > maxReportBytes {
		return values{}
	}
	for len(message) > 0 {
		switch f, whole := cutField(&message); {
		case !whole:
			return values{}
		case m.key == "" && f.tag == m.number<<3|fixed64Type:
			v = values{}.with(f.double())
		case m.key != "" && f.tag == m.number<<3|bytesType:
			name, value, whole := readEntry(f.data)
			if !whole {
				return values{}
			}
			if string(name) == m.key {
				v = values{}.with(value)
			}
		}
	}
	return v
}

// readEntry reads an entry of a map. A writer may leave out a value of 0.
func readEntry(entry []byte) (name []byte, value float64, whole bool) {
	for len(entry) > 0 {
		switch f, whole := cutField(&entry); {
		case !whole:
			return nil, 0, false
		case f.tag == nameTag:
			name = f.data
		case f.tag == valueTag:
			value = f.double()
		case f.tag>>3 == valueTag>>3: // a value of another type must not pass for 0
			return nil, 0, false
		}
	}
	return name, value, true
}

type wireField struct {
	tag  uint64
	data []byte // nil for a varint
}

func (f wireField) double() float64 { return math.Float64frombits(binary.LittleEndian.Uint64(f.data)) }

// cutField takes the first field off a message.
func cutField(message *[]byte) (f wireField, whole bool) {
	if f.tag, whole = cutVarint(message); !whole {
		return f, false
	}
	var size uint64
	switch f.tag & 7 {
	case varintType:
		_, whole = cutVarint(message)
		return f, whole
	case fixed64Type:
		size = 8
	case fixed32Type:
		size = 4
	case bytesType:
		size, whole = cutVarint(message)
	default:
		return f, false
	}
	if !whole || size > uint64(len(*message)) {
		return f, false
	}
	f.data, *message = (*message)[:size], (*message)[size:]
	return f, true
}

func cutVarint(message *[]byte) (value uint64, whole bool) {
	value, size := binary.Uvarint(*message)
	*message = (*message)[max(size, 0):]
	return value, size > 0
}
