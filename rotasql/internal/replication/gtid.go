package replication

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// domains is MariaDB's position: the last transaction in each domain, as in "0-1-100,1-2-7".
type domains map[uint32]lastTransaction

type lastTransaction struct {
	server   uint32
	sequence uint64
}

func parseDomains(text string) (position, error) {
	all := domains{}
	for gtid := range strings.FieldsFuncSeq(text, separates) {
		var domain uint32
		var last lastTransaction
		if _, err := fmt.Sscanf(gtid, "%d-%d-%d", &domain, &last.server, &last.sequence); err != nil {
			return nil, fmt.Errorf("cannot read the GTID %q: %w", gtid, err)
		}
		all[domain] = last
	}
	return all, nil
}

func separates(r rune) bool { return r == ',' || r == '\n' || r == ' ' }

// includes also compares the servers. After a failover, the new primary gives out the sequence
// numbers of the writes that it never got from the old one.
func (d domains) includes(other position) bool {
	o, ok := other.(domains)
	for domain, want := range o {
		if has := d[domain]; has.server != want.server || has.sequence < want.sequence {
			return false
		}
	}
	return ok
}

// A gtidSet is MySQL's position: ranges of transactions for each source, as in "UUID:1-5:7:tag:1-2,UUID:1".
// The server joins ranges that touch.
type gtidSet map[string][]span

type span struct{ first, last uint64 }

func parseGTIDSet(text string) (position, error) {
	set := gtidSet{}
	for part := range strings.FieldsFuncSeq(text, separates) {
		uuid, rest, _ := strings.Cut(part, ":")
		source := uuid
		for field := range strings.SplitSeq(rest, ":") {
			if field != "" && (field[0] < '0' || field[0] > '9') { // a tag, for the ranges after it
				source = uuid + ":" + field
				continue
			}
			s, err := parseSpan(field)
			if err != nil {
				return nil, fmt.Errorf("cannot read the GTIDs %q: %w", part, err)
			}
			set[source] = append(set[source], s)
		}
	}
	return set, nil
}

func parseSpan(text string) (s span, err error) {
	first, last, isRange := strings.Cut(text, "-")
	if s.first, err = strconv.ParseUint(first, 10, 64); err != nil || !isRange {
		return span{s.first, s.first}, err
	}
	s.last, err = strconv.ParseUint(last, 10, 64)
	return s, err
}

func (set gtidSet) includes(other position) bool {
	o, ok := other.(gtidSet)
	for source, spans := range o {
		for _, want := range spans {
			if !slices.ContainsFunc(set[source], func(has span) bool { return has.first <= want.first && want.last <= has.last }) {
				return false
			}
		}
	}
	return ok
}
