// Package snowflake makes 63-bit IDs that sort by time.
//
// An [ID] holds a tick of the clock, the datacenter and worker that made it, and
// a sequence number within the tick; a [Layout] says how many bits each gets.
// A [Generator] is lock-free, and its IDs are positive and strictly increasing.
// Generators never collide as long as each has its own datacenter and worker.
// With [New] that is up to you. [Open] has a [Store] assign them, and is safe
// across crashes, pauses and any change of the clock.
//
// IDs are predictable and reveal when they were made. Do not use them as secrets.
//
// With the default clock, IDs run ahead of the wall clock after it has stepped back, and steps
// of 10 ms or more are reported. A step forward or a suspend is followed from the next tick. A
// layout ends when its time field does, or 288 years after its epoch.
//
// # Records
//
// A worker's record in a [Store] is JSON, with a CRC-32 of its data:
//
//	{"version":1,"crc32":2086094327,"data":{"layout":{"epoch":"2021-01-01T00:00:00Z","tick_ns":1000000,"bits":[41,5,5,12],"sequence_above_worker":false},"revision":7,"owner":"","floor":5,"ceiling":188870400000}}
//
// floor and ceiling are ticks since the epoch. owner is a random mark of the generator, and empty after
// Close. Two first starts at once with different layouts can leave a record of each, and Open then fails.
package snowflake
