package snowflake_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/rota/rota/snowflake"
)

func ExampleGenerator() {
	ids, err := snowflake.New(snowflake.Config{Worker: 7}) // each process needs its own worker
	if err != nil {
		log.Fatal(err)
	}
	id, err := ids.Next()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(snowflake.Default().Decode(id).Worker, ids.Stats().Issued)
	// Output: 7 1
}

func ExampleConfig() {
	_, err := snowflake.New(snowflake.Config{Worker: 32})
	fmt.Println(err)
	// Output: snowflake: Worker is 32, must be from 0 to 31
}

// Seconds with 20 bits of sequence: 2,048 workers, for 136 years.
func ExampleLayout() {
	layout := snowflake.Layout{
		Epoch: time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC), Tick: time.Second,
		TimeBits: 32, WorkerBits: 11, SequenceBits: 20,
	}
	fmt.Printf("%+v\n", layout.Decode(60<<31|3<<20|9))
	// Output: {Time:2025-01-01 00:01:00 +0000 UTC Datacenter:0 Worker:3 Sequence:9}
}

func ExampleLayout_IDRange() {
	day := time.Date(2025, 6, 1, 0, 0, 0, 0, time.UTC)
	lowest, highest, _ := snowflake.Default().IDRange(day, day.Add(24*time.Hour-1))
	fmt.Println("WHERE id BETWEEN", lowest, "AND", highest)
	// Output: WHERE id BETWEEN 584169239347200000 AND 584531627212799999
}

func ExampleID() {
	text, _ := json.Marshal(snowflake.ID(1541815603606036480))
	fmt.Println(string(text))
	// Output: "1541815603606036480"
}

func ExampleFileStore() {
	dir, _ := os.MkdirTemp("", "ids")
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := snowflake.NewFileStore(dir)
	if err != nil {
		fmt.Println(err)
		return
	}
	workers := map[int]bool{}
	for range 2 { // usually in different processes
		ids, err := snowflake.Open(context.Background(), store, snowflake.Config{})
		if err != nil {
			fmt.Println(err)
			return
		}
		defer ids.Close()
		workers[ids.Stats().Worker] = true
	}
	fmt.Println(len(workers), "different workers")
	// Output: 2 different workers
}
