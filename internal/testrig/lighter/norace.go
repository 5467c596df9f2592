//go:build !race

package lighter

const race = false
