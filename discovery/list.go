package discovery

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/rota/rota/internal/base/redact"
	"github.com/rota/rota/internal/protocol/address"
	"github.com/rota/rota/upstream"
)

const (
	maxMembers = 10_000
	maxNumber  = 1_000_000_000 // for a weight or a limit
)

var (
	lineEnds     = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	spacedEquals = regexp.MustCompile(`\s*=\s*`)
)

// parseList reads the format that File describes.
func parseList(text string) ([]upstream.Member[*url.URL], error) {
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("it is binary or UTF-16; save it as UTF-8")
	}
	var members []upstream.Member[*url.URL]
	lineOf := map[string]int{}
	number := 0
	for line := range strings.Lines(lineEnds.Replace(text)) {
		number++
		entry, _, _ := strings.Cut(strings.TrimPrefix(line, "\uFEFF"), "#")
		fields := strings.Fields(spacedEquals.ReplaceAllString(entry, "="))
		if len(fields) == 0 {
			continue
		}
		if err := refuseNginx(fields); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		u, err := parseTarget(fields[0], line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		member, err := parseMember(u, fields[1:])
		switch {
		case err != nil:
			return nil, fmt.Errorf("line %d: %w", number, err)
		case lineOf[member.ID] != 0:
			return nil, fmt.Errorf("line %d: %s is already on line %d; use weight=N for a larger share", number, member.ID, lineOf[member.ID])
		case len(members) == maxMembers:
			return nil, fmt.Errorf("line %d: more than the limit of %d backends", number, maxMembers)
		}
		members, lineOf[member.ID] = append(members, member), number
	}
	return members, nil
}

// refuseNginx explains what to write in place of a line from nginx's upstream block.
// A bare word is never a backend, since an address needs a port or a scheme.
func refuseNginx(fields []string) error {
	first := strings.ToLower(fields[0])
	if first != "server" && first != "upstream" && !strings.HasSuffix(fields[len(fields)-1], ";") {
		return nil
	}
	return errors.New(`this looks like an nginx upstream block; write one backend on each line, with no "upstream", "server", braces or semicolons, ` +
		`as in "10.0.0.1:8080 weight=3" or "10.0.0.2:8080 backup", and write "drain" for "down"`)
}

// parseTarget reads a line's address. A space or # in a password ends the address before
// its @, so what is left does not look like a password. The error then quotes none of it.
func parseTarget(target, line string) (*url.URL, error) {
	u, err := address.Parse(target)
	if err != nil && strings.Count(line, "@") > strings.Count(target, "@") {
		return nil, fmt.Errorf("the address, which may hold a password: %w", errors.Unwrap(err))
	}
	return u, err
}

func parseMember(u *url.URL, options []string) (m upstream.Member[*url.URL], err error) {
	m = address.Member(u)
	weighed := false
	for _, option := range options {
		switch name, value, hasValue := strings.Cut(strings.ToLower(option), "="); {
		case name == "backup" && !hasValue:
			m.Priority = 1
		case name == "drain" && !hasValue:
			m.Draining = true
		case name == "zone" && (value == "" || m.Zone != ""):
			return m, errors.New("the zone must be given once, as zone=NAME")
		case name == "zone":
			if m.Zone = unquote(value); m.Zone == "" || strings.ContainsFunc(m.Zone, isPunctuation) {
				return m, fmt.Errorf("%.40q must be zone=NAME, with no space, quote, comma, semicolon or = in the name; put only spaces between options", redact.URL(option))
			}
		case name == "weight" && weighed:
			return m, errors.New("the weight is given twice")
		case name == "weight":
			weight, err := strconv.ParseUint(value, 10, 31)
			if err != nil || weight > maxNumber {
				return m, fmt.Errorf("%.40q must be weight=N, with a whole number from 0 to %d", redact.URL(option), maxNumber)
			}
			m.Weight, m.Draining, weighed = int(weight), m.Draining || weight == 0, true
		case name == "max-in-flight" && m.MaxInFlight != 0:
			return m, errors.New("max-in-flight is given twice")
		case name == "max-in-flight":
			// 0 is refused: it could mean no limit, the usual limit, or no work as in weight=0.
			limit, err := strconv.ParseUint(value, 10, 31)
			if err != nil || limit == 0 || limit > maxNumber {
				return m, fmt.Errorf("%.40q must be max-in-flight=N, with a whole number from 1 to %d; leave it out for the usual limit", redact.URL(option), maxNumber)
			}
			m.MaxInFlight = int(limit)
		default:
			return m, fmt.Errorf("unknown option %.40q; a line has one address, then any of weight=N, backup and drain, zone=NAME and max-in-flight=N", redact.URL(option))
		}
	}
	return m, nil
}

// unquote removes a pair of double or single quotes around a value.
func unquote(value string) string {
	if n := len(value); n >= 2 && value[0] == value[n-1] && (value[0] == '"' || value[0] == '\'') {
		return value[1 : n-1]
	}
	return value
}

// isPunctuation reports whether c shows that a name has taken in text that was meant to end it.
func isPunctuation(c rune) bool {
	return strings.ContainsRune(",;=`", c) || unicode.Is(unicode.Quotation_Mark, c)
}
