// Package fleet is the root of the module that holds the parts of rota which need
// a server or a heavy client. Import the packages below it.
package fleet
