// Package bench compares rota with other libraries, and tests it behind some. It is a module
// of its own so that they stay out of rota's dependencies, and nothing should import it.
package bench
