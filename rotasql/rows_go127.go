//go:build go1.27

package rotasql

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"
)

// ScanColumn implements [driver.RowsColumnScanner]. The member can only scan a whole row. So the
// usual destinations share one such scan, and each of the others gets its own.
func (r *rows) ScanColumn(scan driver.ScanContext, index int, dest any) error {
	switch dest.(type) {
	case sql.Scanner, *sql.RawBytes: // the first must not run twice, and the second would lock the member's rows
		return r.assign(scan, index, dest)
	case *string, *[]byte, *int, *int32, *int64, *uint, *uint64, *float64, *bool, *time.Time, *any,
		**string, **int, **int32, **int64, **uint, **uint64, **float64, **bool, **time.Time:
		if r.assign(scan, index, dest) == nil {
			return nil
		}
	}
	targets := make([]any, len(r.targets))
	for i := range targets {
		targets[i] = ignored{}
	}
	targets[index] = dest
	err := r.source.Scan(targets...)
	if cause := errors.Unwrap(err); cause != nil && r.source.Err() == nil {
		return cause // database/sql names the column again
	}
	return err
}

func (r *rows) assign(scan driver.ScanContext, index int, dest any) error {
	if err := r.fill(); err != nil {
		return err
	}
	return sql.ConvertAssign(scan, dest, r.cells[index].value)
}

type ignored struct{}

func (ignored) Scan(any) error { return nil }
