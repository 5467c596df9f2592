//go:build !amd64 || purego

package rendezvous

func bestScanner() scanner { return portable }

// scanDraws is never called, since only the vector scanners have blocks for equal weights.
func scanDraws(scanner, []block, uint64) (first, second uint64) { return 0, 0 }

func (l *List) scanScores(key uint64) (first, second uint64) { return l.scanScoresPortable(key) }
