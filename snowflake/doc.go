// Package snowflake makes 63-bit IDs that sort by time.
//
// An [ID] holds a tick of the clock, the datacenter and worker that made it, and
// a sequence number within the tick; a [Layout] says how many bits each gets.
// A [Generator] is lock-free, and its IDs are positive and strictly increasing.
// Generators never collide as long as each has its own datacenter and worker.
//
// IDs are predictable and reveal when they were made. Do not use them as secrets.
package snowflake
