package rotasql

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"reflect"
)

// rows passes on a member's rows, with the values that its driver gave.
type rows struct {
	ctx     context.Context
	binding *binding
	source  *sql.Rows

	// The source forgets these when it has ended.
	names []string
	types []*sql.ColumnType // nil until they are needed

	cells   []cell
	targets []any // the cells, for Scan
	filled  bool  // they have the current row

	ahead, hasAhead bool // the source's Next has been called for the next row, and what it said
}

// A cell takes one value. The source closes itself when its context ends, and its driver may
// then reuse its memory at any moment, so bytes are copied.
type cell struct {
	value driver.Value
	bytes []byte
}

func (c *cell) Scan(value any) error {
	if b, ok := value.([]byte); ok && len(b) > 0 {
		c.bytes = append(c.bytes[:0], b...)
		value = c.bytes
	}
	c.value = value
	return nil
}

func newRows(ctx context.Context, b *binding, source *sql.Rows) (*rows, error) {
	r := &rows{ctx: ctx, binding: b, source: source}
	if err := r.beginSet(); err != nil {
		return nil, cmp.Or(source.Err(), err) // it has closed itself
	}
	b.openRows++
	return r, nil
}

func (r *rows) beginSet() (err error) {
	r.names, err = r.source.Columns()
	r.types, r.cells, r.targets = nil, make([]cell, len(r.names)), make([]any, len(r.names))
	for i := range r.cells {
		r.targets[i] = &r.cells[i]
	}
	return err
}

// readAhead returns the query's error if it has one in place of its first row.
func (r *rows) readAhead() error {
	r.types, _ = r.source.ColumnTypes() // with no row, it is then too late
	r.ahead, r.hasAhead = true, r.source.Next()
	return r.source.Err()
}

func (r *rows) Columns() []string { return r.names }

// NextRow is part of Go 1.27's driver.RowsColumnScanner.
func (r *rows) NextRow() error {
	more := r.hasAhead
	if !r.ahead {
		more = r.source.Next()
	}
	if r.ahead, r.filled = false, false; !more {
		return r.end()
	}
	return nil
}

// fill reads the current row into the cells, once.
func (r *rows) fill() (err error) {
	if !r.filled {
		err = r.binding.note(r.ctx, r.source.Scan(r.targets...))
		r.filled = err == nil
	}
	return err
}

func (r *rows) Next(dest []driver.Value) error {
	if err := r.NextRow(); err != nil {
		return err
	}
	if err := r.fill(); err != nil {
		return err
	}
	for i := range dest {
		dest[i] = r.cells[i].value
	}
	return nil
}

// end returns the source's error, or io.EOF.
func (r *rows) end() error { return cmp.Or(r.binding.note(r.ctx, r.source.Err()), io.EOF) }

// HasNextResultSet is called at the end of a set. The source has closed itself unless it has another.
func (r *rows) HasNextResultSet() bool {
	_, err := r.source.Columns()
	return err == nil
}

func (r *rows) NextResultSet() error {
	if r.ahead = false; !r.source.NextResultSet() {
		return r.end()
	}
	return r.beginSet()
}

func (r *rows) Close() error {
	r.binding.openRows--
	return r.binding.note(r.ctx, r.source.Close())
}

func (r *rows) column(i int) *sql.ColumnType {
	if r.types == nil {
		r.types, _ = r.source.ColumnTypes()
	}
	if i >= len(r.types) { // its context has just ended
		return new(sql.ColumnType)
	}
	return r.types[i]
}

func (r *rows) ColumnTypeScanType(i int) reflect.Type {
	return cmp.Or(r.column(i).ScanType(), reflect.TypeFor[any]())
}

func (r *rows) ColumnTypeDatabaseTypeName(i int) string      { return r.column(i).DatabaseTypeName() }
func (r *rows) ColumnTypeLength(i int) (int64, bool)         { return r.column(i).Length() }
func (r *rows) ColumnTypeNullable(i int) (nullable, ok bool) { return r.column(i).Nullable() }
func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	return r.column(i).DecimalSize()
}
