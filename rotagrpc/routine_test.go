package rotagrpc_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A scene has four backends. The first three are listed, and the last may be added.
type scene struct {
	*testing.T
	caller
	backends []*backend
	list     urlList
	feature  feature

	before []string // each client's backend before the event
	away   string   // the backend that is listed as draining now, or ""
}

const added = "3"

// A feature says where work belongs.
type feature struct {
	setup
	clients int                          // 0 means 30
	arrange func(list urlList)           // changes all four members before they are listed
	prepare func(s *scene)               // runs once the caller has made a call
	check   func(s *scene, now []string) // judges a round
}

// round sends one piece of work for each client, and returns the backends that had them.
func (s *scene) round() (backends []string) {
	for client := range cmp.Or(s.feature.clients, 30) {
		backends = append(backends, s.send(client))
	}
	return backends
}

func (s *scene) checkRound() {
	now := s.round()
	assert.NotContains(s, now, s.away)
	s.feature.check(s, now)
}

func count(backends []string, backend string) (n int) {
	for _, b := range backends {
		if b == backend {
			n++
		}
	}
	return n
}

// stay checks that work has its earlier backend, unless mayMove says otherwise.
func stay(mayMove func(s *scene, from, to string) bool) func(*scene, []string) {
	return func(s *scene, now []string) {
		for client, to := range now {
			if from := s.before[client]; from != to && !mayMove(s, from, to) {
				s.Errorf("client %d moved from backend %s to %s", client, from, to)
			}
		}
	}
}

func unused(backend string) func(*scene, []string) {
	return func(s *scene, now []string) { assert.Zero(s, count(now, backend), "work for backend %s", backend) }
}

func routineFeatures(cookies bool) map[string]feature {
	byHash := stay(func(s *scene, from, to string) bool { return from == s.away || to == added })
	sessions := feature{setup: setup{sessions: true}, check: byHash}
	if cookies { // a session that had to move stays where it went
		sessions.check = func(s *scene, now []string) {
			stay(func(s *scene, from, _ string) bool { return from == s.away })(s, now)
			s.before = now
		}
	}
	return map[string]feature{
		// Consistent may move a few other keys when its members change. Sessions may not.
		"keys": {setup: setup{keys: true}, check: func(s *scene, now []string) {
			spare := 0
			if s.away != "" || len(s.list) > 3 {
				spare = 3
			}
			stay(func(s *scene, from, to string) bool {
				if from == s.away || to == added {
					return true
				}
				spare--
				return spare >= 0
			})(s, now)
		}},
		"sessions": sessions,
		"backups":  {arrange: func(list urlList) { list[2].Priority = 1 }, check: unused("2")},
		"zones": {setup: setup{zone: "near"}, check: unused("2"), arrange: func(list urlList) {
			list[0].Zone, list[1].Zone, list[2].Zone, list[3].Zone = "near", "near", "far", "near"
		}},
		"slow start": {
			setup: setup{slowStart: time.Hour}, clients: 120,
			prepare: func(s *scene) { // backend 2 joins late, and so is the only cold one
				s.update(s.list[:2])
				s.update(s.list)
			},
			check: func(s *scene, now []string) {
				assert.Less(s, count(now, "2"), 28, "the cold backend is due 11 at most, and would have 40 among equals")
				assert.Greater(s, count(now, "1"), 28, "a warm backend is due 55 at least, and would have 10 if cold")
			},
		},
		"draining": {prepare: func(s *scene) { require.NoError(s, s.drain(s.list[0].ID)) }, check: unused("0")},
	}
}

// Each event checks the work that is sent during it. The test checks the work after it.
func routineEvents() map[string]func(*scene) {
	return map[string]func(*scene){
		"reconnect": func(s *scene) {
			time.Sleep(100 * time.Millisecond) // so that no rule for new clients helps
			opened := s.backends[1].opened.Load()
			s.backends[0].retire.Store(true)
			s.backends[1].retire.Store(true)
			s.checkRound()
			s.checkRound() // over HTTP, only work opens a connection
			eventually(s, func() bool { return s.backends[1].opened.Load() > opened })
		},
		"unchanged update": func(s *scene) { s.update(urlList{s.list[2], s.list[0], s.list[1]}) },
		"member added": func(s *scene) {
			s.list = s.list[:4]
			s.update(s.list)
			s.checkRound()
		},
		"idle period": func(s *scene) {
			opened := s.backends[1].opened.Load()
			s.idle()
			s.checkRound()
			eventually(s, func() bool { return s.backends[1].opened.Load() > opened })
		},
		"readiness flap": func(s *scene) {
			s.list[0].Draining, s.away = true, "0"
			s.update(s.list)
			s.checkRound()
			s.list[0].Draining, s.away = false, ""
			s.update(s.list)
		},
	}
}

func TestRoutineEventsMoveNoWork(t *testing.T) {
	t.Parallel()
	for protocol, newCaller := range map[string]func(*testing.T, setup, urlList, bool) caller{"HTTP": httpCaller, "gRPC": grpcCaller} {
		for eventName, event := range routineEvents() {
			for featureName, f := range routineFeatures(protocol == "HTTP") {
				t.Run(protocol+"/"+eventName+"/"+featureName, func(t *testing.T) {
					t.Parallel()
					s := &scene{T: t, feature: f}
					for number := range 4 {
						s.backends = append(s.backends, newBackend(t, number))
						s.list = append(s.list, s.backends[number].member)
					}
					if f.arrange != nil {
						f.arrange(s.list)
					}
					s.list = s.list[:3]
					s.caller = newCaller(t, f.setup, slices.Clone(s.list), eventName == "idle period")
					if f.prepare != nil {
						s.send(0)
						f.prepare(s)
					}
					s.before = s.round()
					f.check(s, s.before)
					event(s)
					s.checkRound()
				})
			}
		}
	}
}
