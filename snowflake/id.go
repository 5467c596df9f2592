package snowflake

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
)

// An ID is a snowflake. As text and in JSON it is a decimal string, because
// JavaScript rounds numbers above 2^53. In SQL it is a BIGINT.
type ID int64

// ParseID reads the decimal form of an ID.
func ParseID(text string) (ID, error) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("snowflake: ID %.40q is not a decimal number from 0 to %d", text, int64(math.MaxInt64))
	}
	return ID(n), nil
}

// String returns the ID in decimal.
func (id ID) String() string { return strconv.FormatInt(int64(id), 10) }

// AppendText appends the ID in decimal.
func (id ID) AppendText(b []byte) ([]byte, error) { return strconv.AppendInt(b, int64(id), 10), nil }

// MarshalText returns the ID in decimal.
func (id ID) MarshalText() ([]byte, error) { return id.AppendText(nil) }

// UnmarshalText reads a decimal ID. On error the ID is unchanged.
func (id *ID) UnmarshalText(text []byte) error {
	parsed, err := ParseID(string(text))
	if err == nil {
		*id = parsed
	}
	return err
}

// UnmarshalJSON reads an ID from a JSON string or number. As usual in JSON,
// null leaves it unchanged.
func (id *ID) UnmarshalJSON(data []byte) error {
	var number *json.Number
	if err := json.Unmarshal(data, &number); err != nil {
		return fmt.Errorf("snowflake: ID %.40q is not a decimal number or a string that holds one", data)
	}
	if number == nil {
		return nil
	}
	return id.UnmarshalText([]byte(*number))
}

// Value stores the ID in SQL as an integer.
func (id ID) Value() (driver.Value, error) { return int64(id), nil }

// Scan reads an ID from an SQL integer or text column. For a column that may
// be NULL, scan into an sql.Null[ID].
func (id *ID) Scan(src any) error {
	var text sql.NullString
	if err := text.Scan(src); err != nil {
		return fmt.Errorf("snowflake: reading an ID: %w", err)
	}
	if !text.Valid {
		return fmt.Errorf("snowflake: NULL is not an ID; scan into an sql.Null[%T]", *id)
	}
	return id.UnmarshalText([]byte(text.String))
}
