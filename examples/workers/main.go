// Several producers share tasks among workers, and every 101st task is audited.
package main

import (
	"fmt"
	"log"
	"sync"

	"github.com/rota/rota"
)

type task struct{ audit bool }

type worker struct {
	queue         chan task
	done, audited int
}

func (w *worker) run() {
	for t := range w.queue {
		w.done++
		if t.audit {
			w.audited++
		}
	}
}

func main() {
	var working, producing sync.WaitGroup
	workers := make([]*worker, 3)
	for i := range workers {
		workers[i] = &worker{queue: make(chan task, 16)}
		working.Go(workers[i].run)
	}

	picker := rota.NewAtomic(workers)
	for range 4 {
		producing.Go(func() {
			for range 303 {
				w, ticket, err := picker.PickWithTicket()
				if err != nil {
					log.Fatal(err)
				}
				// No two producers get the same ticket, so this is exactly 1 in 101.
				// A prime keeps the audits from falling on the same worker every time.
				w.queue <- task{audit: ticket%101 == 0}
			}
		})
	}
	producing.Wait()

	for _, w := range workers {
		close(w.queue)
	}
	working.Wait()
	for i, w := range workers {
		fmt.Printf("worker %d did %d tasks and audited %d\n", i, w.done, w.audited)
	}
}
