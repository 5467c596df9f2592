package demo

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"

	"github.com/rota/rota/snowflake"
)

var backendNames = []string{"A", "B", "C", "D", "E"}

// A ledger records what the backends saw.
type ledger struct {
	failed int // as the clients saw it

	mu         sync.Mutex
	served     map[string]int          // by backend, since the last chart
	seen       map[snowflake.ID]string // the request's round and path
	round      int
	duplicates int
}

func newLedger() *ledger {
	return &ledger{served: map[string]int{}, seen: map[snowflake.ID]string{}}
}

func (l *ledger) backend(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id, err := snowflake.ParseID(r.Header.Get("X-Request-Id"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.served[name]++
		request := fmt.Sprint(l.round, r.URL.Path)
		if earlier, seen := l.seen[id]; seen && earlier != request { // a retry rightly keeps its ID
			l.duplicates++
		}
		l.seen[id] = request
		w.WriteHeader(http.StatusNoContent)
	}
}

// chart prints each backend's share and starts the count afresh.
func (l *ledger) chart(out io.Writer, title string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintf(out, "\n%s\n", title)
	for _, name := range backendNames {
		percent := 100 * float64(l.served[name]) / requests
		bar := strings.Repeat("█", int(math.Round(percent)))
		fmt.Fprintf(out, "  %s %5.1f%% %5d %s\n", name, percent, l.served[name], bar)
	}
	clear(l.served)
	l.round++
}

func (l *ledger) verdict(out io.Writer) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintf(out, "\nfailed requests: %d\nduplicate IDs: %d (%d distinct)\n", l.failed, l.duplicates, len(l.seen))
	if l.failed > 0 || l.duplicates > 0 {
		return fmt.Errorf("demo: %d failed requests and %d duplicate IDs", l.failed, l.duplicates)
	}
	return nil
}
