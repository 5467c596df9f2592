// Issuer makes IDs until it is killed, and prints each run of consecutive ones as
// its first and last. Each line of its input sets the skew of its clock.
//
// Usage: issuer KIND ADDRESS SPACE SKEW
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/rota/rota/fleet/integration/faulttest"
	"github.com/rota/rota/snowflake"
)

func main() {
	var skew atomic.Int64
	setSkew := func(text string) {
		d, err := time.ParseDuration(text)
		if err != nil {
			log.Fatal(err)
		}
		skew.Store(int64(d))
	}
	setSkew(os.Args[4])
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			setSkew(lines.Text())
		}
		os.Exit(0) // the test has gone
	}()

	cfg := snowflake.Config{Layout: snowflake.Default(), Space: os.Args[3], Grant: 400 * time.Millisecond}
	cfg.Layout.WorkerBits = 3 // few, so that they change hands
	cfg.Now = func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
	var generator *snowflake.Generator
	for generator == nil {
		store, _, err := faulttest.Connect(context.Background(), os.Args[1], os.Args[2])
		if err == nil {
			generator, err = snowflake.Open(context.Background(), store, cfg)
		}
		if err != nil {
			log.Print(err)
			time.Sleep(100 * time.Millisecond)
		}
	}
	for ids := make([]snowflake.ID, 2000); ; time.Sleep(time.Millisecond) {
		ids[0], _ = generator.Next() // errors are expected, and leave zeros
		_ = generator.Fill(ids[1:])
		for first, i := 0, 1; i <= len(ids); i++ {
			if i == len(ids) || ids[i] != ids[i-1]+1 {
				if ids[first] != 0 {
					fmt.Println(int64(ids[first]), int64(ids[i-1]))
				}
				first = i
			}
		}
	}
}
