// Package sqlerr reads the errors of drivers that it does not import.
package sqlerr

import (
	"errors"
	"fmt"
)

// State returns the code of an error from pgx or lib/pq, or "".
func State(err error) string {
	coded, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err)
	if !ok {
		return ""
	}
	return coded.SQLState()
}

// Number reads the code in MySQL's "Error 1053 (08S01): ...", or returns 0. The driver's error has no method for it.
func Number(err error) (number int) {
	_, _ = fmt.Sscanf(Innermost(err).Error(), "Error %d", &number)
	return number
}

// Innermost returns the error that err wraps in the end.
func Innermost(err error) error {
	for next := err; next != nil; next = errors.Unwrap(err) {
		err = next
	}
	return err
}
