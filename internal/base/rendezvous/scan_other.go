//go:build !amd64 || purego

package rendezvous

func bestScanner() scanner { return portable }

// scanDraws is never called, since only the vector scanners have blocks for equal weights.
func scanDraws(scanner, []block, uint64) (index int, decided bool) { return 0, false }

func (l *List) scanScores(key uint64) (first, second uint64) { return l.scanScoresPortable(key) }
