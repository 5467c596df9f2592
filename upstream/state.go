package upstream

import "fmt"

// A State says whether a member gets work.
type State int

// The states. Ejected and Down members get work only when no other is left.
const (
	Removed  State = iota // not a member
	Healthy               // in rotation
	Probing               // back from ejection: one attempt at a time until one is answered
	Ejected               // out for a while, because of how its attempts ended
	Down                  // out until its checks pass, or there is a connection to it
	Draining              // finishes its work and takes no more
)

// String returns the state's name in lower case.
func (s State) String() string {
	names := [...]string{"removed", "healthy", "probing", "ejected", "down", "draining"}
	if s < 0 || int(s) >= len(names) {
		return fmt.Sprintf("State(%d)", int(s))
	}
	return names[s]
}

// MarshalText returns the state's name, so that logs and JSON show it.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's name.
func (s *State) UnmarshalText(text []byte) error {
	for state := Removed; state <= Draining; state++ {
		if state.String() == string(text) {
			*s = state
			return nil
		}
	}
	return fmt.Errorf("upstream: unknown state %.40q", text)
}
