package rotahttp_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// inZones returns backends that answer 200, 201 and so on.
func inZones(t *testing.T, zones ...string) []member {
	list := numberedBackends(t)
	for i := range list {
		list[i].Zone = zones[i]
	}
	return list
}

func TestZonesMatchInAnyLetterCase(t *testing.T) {
	t.Parallel()
	r := newRig(t, inZones(t, "PHX-1", "phx-1", "PHX-2", "phx-2"), config{Group: groupConfig{Zone: "Phx-1"}})
	for range 40 {
		assert.Less(t, r.get().StatusCode, 202)
	}
	assert.Positive(t, r.stat(0).Picks*r.stat(1).Picks)
	assert.Equal(t, "PHX-1", r.stat(0).Zone)
	assert.Equal(t, "other-zone", r.stat(2).Idle)
}

func TestSessionMovesWithinItsZoneInAnyLetterCase(t *testing.T) {
	t.Parallel()
	tag := func(zone string) string {
		sum := sha256.Sum256([]byte("rota sticky zone\x00" + zone))
		return fmt.Sprintf(".%x.", sum[:4])
	}
	r := newRig(t, inZones(t, "PHX-1", "Phx-1", "PHX-2", "phx-2"), config{Group: groupConfig{Zone: "PHX-1"}}, stickily)
	assert.Contains(t, r.get().cookies(), tag("phx-1"))
	for _, spelled := range []string{"phx-1", "PHX-1"} { // earlier releases wrote the second
		went := map[int]bool{}
		for seed := range 24 {
			went[r.get("Cookie", fmt.Sprintf("s=v1.%s; s-seed=v1.%x%s0", strings.Repeat("0", 24), seed, tag(spelled))).StatusCode] = true
		}
		assert.Equal(t, map[int]bool{200: true, 201: true}, went, spelled)
	}
}
