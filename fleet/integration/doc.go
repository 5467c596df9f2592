// Package integration is the root of a module for the tests and examples that need
// database drivers. It keeps the drivers out of the go.mod of fleet's users.
package integration
