package sticky

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"net/http"
	"strconv"
	"strings"
)

// The cookies of a session are stored formats: clients keep them, and every gateway must read
// them. They are separate because earlier releases compare the first one's whole value, and would
// move a session if anything were added to it.
//
//   - NAME has the backend that was chosen last.
//   - NAME-seed decides where the session moves.
//   - NAME-routes, if there is one, lists the backends that other routes chose before.
//   - NAME-first-BACKEND is set with a new session. A client's first requests may go to several
//     routes at once, and their responses overwrite each other's cookies of one name.
//
// A backend is always written as by cookieValue, with its version.

const (
	cookieVersion = "v1."
	cookieHashLen = 12
	seedVersion   = "v1."
	seedSuffix    = "-seed"

	firstInfix      = "-first-"
	routesSuffix    = "-routes"
	routesSeparator = "~"
	maxRoutes       = 32 // they take 900 bytes of the 4,096 that a cookie may have
)

// cookieValue names a backend. Version 1 is "v1." and the first 12 bytes of a SHA-256
// of the member's ID, in hex.
func cookieValue(id string) string {
	sum := sha256.Sum256([]byte("rota sticky cookie\x00" + id))
	return cookieVersion + hex.EncodeToString(sum[:cookieHashLen])
}

func isCookieValue(value string) bool {
	return len(value) == len(cookieVersion)+2*cookieHashLen && strings.HasPrefix(value, cookieVersion)
}

// A seedCookie decides where its session moves. Version 1 is "v1." and the three fields
// with dots between them, the numbers in hex.
type seedCookie struct {
	number uint16 // enough to spread sessions evenly, and too little to identify a person
	zone   string // the tag of the zone where it began
	setAt  int64  // in Unix seconds; 0 unless the cookies expire
}

func (c seedCookie) String() string {
	return fmt.Sprintf("%s%x.%s.%x", seedVersion, c.number, c.zone, c.setAt)
}

func parseSeedCookie(value string) (seedCookie, bool) {
	value, known := strings.CutPrefix(value, seedVersion)
	first, value, _ := strings.Cut(value, ".")
	zone, last, _ := strings.Cut(value, ".")
	number, numberErr := strconv.ParseUint(first, 16, 16)
	setAt, timeErr := strconv.ParseInt(last, 16, 64)
	if !known || numberErr != nil || timeErr != nil || len(zone) > 2*zoneTagLen || strings.Trim(zone, "0123456789abcdef") != "" {
		return seedCookie{}, false
	}
	return seedCookie{uint16(number), zone, setAt}, true
}

const zoneTagLen = 4

// zoneTag is the first 4 bytes of a SHA-256 of the name, in hex, or "" for no zone. Cookies
// are written with the name in lower case. Those of earlier releases have it as it was spelled.
func zoneTag(zone string) string {
	if zone == "" {
		return ""
	}
	sum := sha256.Sum256([]byte("rota sticky zone\x00" + zone))
	return hex.EncodeToString(sum[:zoneTagLen])
}

// cookiesOf yields each cookie's name and value. Unlike [http.Request.Cookies], it allocates nothing.
func cookiesOf(r *http.Request) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, line := range r.Header["Cookie"] {
			for pair := range strings.SplitSeq(line, ";") {
				name, value, _ := strings.Cut(pair, "=")
				if !yield(strings.TrimSpace(name), strings.Trim(strings.TrimSpace(value), `"`)) {
					return
				}
			}
		}
	}
}
