//go:build race

package lighter

const race = true
