package health

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGTest(t *testing.T) {
	assert.InDelta(t, 53.984, gTest(tally{12, 0}, tally{0, 36}), 0.001) // 2(12 ln 4 + 36 ln 4/3)
	assert.Zero(t, gTest(tally{1, 9}, tally{5, 5}))
	assert.Zero(t, gTest(tally{5, 0}, tally{}))
}

func TestBrokenMemberIsOutWithinAFewFailures(t *testing.T) {
	for members, want := range map[int]string{
		2: "failed 7 of 7 while its peers failed 0 of 6",
		4: "failed 5 of 5 while its peers failed 0 of 12",
	} {
		r, s := newRig(members, Config{})
		r.failUntilOut(s[0], Failure{}, s[1:]...)
		assert.Equal(t, want, s[0].status.Reason)
	}
}

func TestBrokenMembersAreOutHoweverManyThereAre(t *testing.T) {
	r, s := newRig(8, Config{})
	for range 9 {
		for _, broken := range s[1:] {
			r.fail(broken, Failure{})
		}
		r.succeed(s[0])
	}
	for _, broken := range s[1:] {
		assert.Equal(t, Ejected, broken.status.State)
	}
	assert.Equal(t, "failed 8 of 8 while its working peers failed 0 of 7", s[1].status.Reason)
	assert.Zero(t, r.failUntilOut(s[0], Failure{}), "the last has no working peer")
}

func TestFullMemberGetsFourAnswerTimes(t *testing.T) {
	r, s := newRig(4, Config{})
	s[0].others = 10
	for range 30 {
		r.fail(s[0], Failure{})
		r.succeed(s[1:]...)
	}
	r.now += 399 * ms
	r.fail(s[0], Failure{})
	assert.Equal(t, Healthy, s[0].status.State)
	r.now += ms
	r.fail(s[0], Failure{})
	assert.Equal(t, Ejected, s[0].status.State)
}

func TestMemberThatStillFailsWithHalfItsLoadIsNotFull(t *testing.T) {
	r, s := newRig(4, Config{})
	for s[0].others = 20; s[0].status.State == Healthy; s[0].others-- {
		r.fail(s[0], Failure{})
		r.succeed(s[1:]...)
	}
	assert.Equal(t, "failed 11 of 11 while its peers failed 0 of 30", s[0].status.Reason)
}

func TestBadClientRaisesTheThreshold(t *testing.T) {
	r, s := newRig(2, Config{})
	for range 500 {
		for _, each := range s {
			r.fail(each, Failure{})
			r.succeed(each)
		}
	}
	assert.Equal(t, 12, r.failUntilOut(s[0], Failure{}, s[1]))
}

// flakyRounds has s fail one attempt in three, and its peers none.
func (r *rig) flakyRounds(n int, kind Kind, s *subject, peers ...*subject) {
	for i := 0; i < n && s.status.State == Healthy; i++ {
		if r.succeed(peers...); i%3 == 0 {
			r.fail(s, Failure{Kind: kind})
		} else {
			r.succeed(s)
		}
	}
}

func TestEjectionOfAFlakyMemberIsUndoneIfItsPeersFail(t *testing.T) {
	r, s := newRig(4, Config{})
	r.flakyRounds(100, Failed, s[0], s[1:]...)
	require.Equal(t, "failed 10 of 28 while its peers failed 0 of 81", s[0].status.Reason)

	overload := func(successesPerFailure int) {
		for i := 0; i < 30 && s[0].status.State == Ejected; i++ {
			r.fail(s[1+i%3], Failure{})
			for range successesPerFailure {
				r.succeed(s[1+i%3])
			}
		}
	}
	overload(50)
	require.Equal(t, Ejected, s[0].status.State, "2%% is less than the ejection saves")
	overload(4)
	assert.Equal(t, Healthy, s[0].status.State)
	assert.Regexp(t, `^its peers failed \d+ of \d+ without it \(ejected earlier: failed 10 of 28`, s[0].status.Reason)

	r.pass(59 * time.Second)
	r.flakyRounds(1000, Failed, s[0], s[1:]...)
	assert.Equal(t, Healthy, s[0].status.State)
	r.pass(time.Second)
	r.flakyRounds(100, Failed, s[0], s[1:]...)
	assert.Equal(t, Ejected, s[0].status.State)
}

func TestOnlyAMemberThatIsAlwaysBusyIsEjected(t *testing.T) {
	r, s := newRig(4, Config{})
	r.flakyRounds(1000, Busy, s[0], s[1:]...)
	require.Equal(t, Healthy, s[0].status.State)

	r, s = newRig(4, Config{})
	r.failUntilOut(s[0], Failure{Kind: Busy}, s[1:]...)
	assert.Equal(t, "was busy for 5 of 5 while its peers failed 0 of 12", s[0].status.Reason)
	r.pass(5 * time.Second)
	r.fail(s[0], Failure{Kind: Busy})
	assert.Equal(t, 5*time.Second, r.pass(0), "no doubling")
}

func TestRepeatsOfAKeyDoNotCount(t *testing.T) {
	r, s := newRig(4, Config{})
	assert.Zero(t, r.failUntilOut(s[0], Failure{Repeat: true}, s[1:]...))
	assert.Equal(t, 5, r.failUntilOut(s[0], Failure{Kind: Unreachable}))
	r.pass(5 * time.Second)
	r.fail(s[0], Failure{Repeat: true})
	assert.Equal(t, Probing, s[0].status.State)
}

func TestSilenceMustBeLongerWhenPeersLeaveAttemptsUnanswered(t *testing.T) {
	r, s := newRig(2, Config{})
	for range 10 {
		r.Abandoned(s[1].Member, r.now)
		r.succeed(s[1])
	}
	for unanswered, want := range []State{14: Healthy, 15: Ejected} { // 2^15 is above 30,000
		if want != Removed {
			r.Silent(s[0].Member, unanswered, time.Second, r.now)
			r.publish()
			assert.Equal(t, want, s[0].status.State)
		}
	}
}
