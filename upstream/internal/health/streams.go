package health

// Streams and connections can stay open for hours, and have no outcome until then. So a
// member that fails everything is also compared with the answers that its peers have begun.

// withStreams is tally, but an attempt that has responded, and did not fail soon after, is a success.
func (c counts) withStreams() tally {
	t := c.tally()
	t.successes = max(t.successes, float64(c.responses))
	return t
}

// streamTallies returns the results since m's run began, of m and of the peers that mostly work.
func (m *Member) streamTallies() (own, working, all tally) {
	run := &m.evidence.run
	for _, p := range run.peers {
		if !p.inRotation() {
			continue
		}
		results := p.counts().minus(p.atStart).withStreams()
		if all = all.plus(results); results.rate() < 1-mostly {
			working = working.plus(results)
		}
	}
	return m.counts().minus(run.own).withStreams(), working, all
}
