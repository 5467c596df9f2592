//go:build !linux

package snowflake

import "time"

func nap(d time.Duration) { time.Sleep(d) }
