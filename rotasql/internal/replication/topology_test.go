package replication

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhoIsThePrimary(t *testing.T) {
	// Each word is one second, with a letter for each of the servers a, b and c: W for writable, r for
	// a replica, - for down, f for full, and ? for no news. The answer has the primary after each.
	long := func(word string, seconds int) string { return strings.Repeat(word+" ", seconds) }
	for name, c := range map[string]struct{ seconds, primaries string }{
		"it waits for every server":     {"W?r W-r", ".a"},
		"a failover":                    {"Wrr -rr -Wr", "a.b"},
		"a promotion before the news":   {"Wrr ?Wr -Wr", "aab"},
		"a switchover":                  {"Wrr rrr rWr Wrr", "a.ba"},
		"one that promotes first":       {"Wrr WWr WWr rWr", "aaab"},
		"and then kills":                {"Wrr WWr WWr " + long("-Wr", 6), "aaa.....b"},
		"a pause beside a copy":         {"Wrr WWr WWr -Wr -Wr WWr", "aaa..a"},
		"a full primary stays":          {"Wrr fWr", "aa"},
		"two from the start":            {"WWr WWr -Wr WWr rWr", "....b"},
		"an old copy never takes over":  {"Wrr " + long("WWr", 12) + long("-Wr", 7) + "-WW", strings.Repeat("a", 13) + ".......c"},
		"nor does the old primary":      {"Wrr -Wr WWr " + long("W-r", 7), "abb......."},
		"unless it was a replica since": {"Wrr -Wr rWr W-r", "abba"},
	} {
		var topo topology
		for _, id := range []string{"a", "b", "c"} {
			topo.servers = append(topo.servers, &server{id: id, shown: id})
		}
		now, got := time.Now(), ""
		for second := range strings.FieldsSeq(c.seconds) {
			now = now.Add(time.Second)
			for i, s := range topo.servers {
				switch second[i] {
				case 'W':
					topo.answered(s, primaryAt(1), now, now)
				case 'r':
					topo.answered(s, Answer{notWritable: "it is a standby"}, now, now)
				case '-', 'f':
					topo.failed(s, errors.New("no answer"), second[i] == '-', now)
				}
			}
			if topo.hasPrimary() {
				got += topo.primary.id
			} else {
				got += "."
				assert.Error(t, topo.whyNoPrimary())
			}
		}
		assert.Equal(t, c.primaries, got, name)
	}
}
