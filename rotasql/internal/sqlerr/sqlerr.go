// Package sqlerr reads the errors of drivers that it does not import.
package sqlerr

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

type stateError interface {
	error
	SQLState() string
}

// State returns the code of an error from pgx or lib/pq, or "".
func State(err error) string {
	coded, ok := errors.AsType[stateError](err)
	if !ok {
		return ""
	}
	return coded.SQLState()
}

// Number reads the code in MySQL's "Error 1053 (08S01): ...", or returns 0. The driver's error has no method for it.
func Number(err error) (number int) {
	if err != nil {
		_, _ = fmt.Sscanf(Innermost(err).Error(), "Error %d", &number)
	}
	return number
}

// Innermost returns the error that err wraps in the end.
func Innermost(err error) error {
	for next := err; next != nil; next = errors.Unwrap(err) {
		err = next
	}
	return err
}

// FromServer reports whether a server has sent the error.
func FromServer(err error) bool { return State(err) != "" || Number(err) != 0 }

// TooManyConnections reports whether a server has refused a connection because it is full.
func TooManyConnections(err error) bool {
	number := Number(err)
	return State(err) == "53300" || number == 1040 || number == 1203 || number == 1226
}

// Denied reports whether PostgreSQL or PgBouncer has refused a user, a password or a database's name,
// or PgBouncer a connection's settings.
func Denied(err error) bool {
	state := State(err)
	if state == "08P01" {
		return !PoolerHasNoServer(err) && slices.ContainsFunc([]string{
			"authentication failed", "no such user", "no such database", "unsupported startup parameter",
		}, func(message string) bool { return strings.Contains(err.Error(), message) })
	}
	return strings.HasPrefix(state, "28") || state == "3D000" || state == "42501"
}

// ReadOnly reports whether a write was refused because the server, or the transaction, is read-only.
// MySQL's 1290 is for any option that forbids a statement.
func ReadOnly(err error) bool {
	number := Number(err)
	return State(err) == "25006" || number == 1836 ||
		number == 1290 && strings.Contains(strings.ReplaceAll(Innermost(err).Error(), "_", "-"), "read-only")
}

// ConnectFailed reports whether pgx, or a name lookup, has given no connection.
func ConnectFailed(err error) bool {
	for next := err; next != nil; next = errors.Unwrap(next) {
		if strings.HasPrefix(next.Error(), "failed to connect to `") {
			return true
		}
	}
	_, lookup := errors.AsType[*net.DNSError](err)
	return lookup
}

// PoolerHasNoServer reports whether PgBouncer has refused a statement that it never passed on. All of
// its errors have the code 08P01, which PostgreSQL gives for a wrong number of arguments.
func PoolerHasNoServer(err error) bool {
	coded, ok := errors.AsType[stateError](err)
	if !ok || coded.SQLState() != "08P01" {
		return false
	}
	_, text, _ := strings.Cut(coded.Error(), ": ") // after pgx's severity, or "pq"
	return slices.ContainsFunc([]string{
		"query_wait_timeout", "client_login_timeout", "server login has been failing", "pgbouncer cannot connect to server", "no more connections allowed",
	}, func(message string) bool { return strings.HasPrefix(text, message) })
}

// Fatal reports whether PostgreSQL or a pooler has ended the session with the error.
func Fatal(err error) bool {
	pq, ok := errors.AsType[interface {
		error
		Fatal() bool
	}](err)
	return ok && pq.Fatal() || strings.HasPrefix(Innermost(err).Error(), "FATAL: ")
}
