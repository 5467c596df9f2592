package rotasql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/protocol/metrics"
	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/rotasql"
	"github.com/rota/rota/upstream"
)

// A cluster has the primary a and the replica b.
type cluster struct {
	*rotasql.Cluster
	t    *testing.T
	a, b *server
}

func withCluster(t *testing.T, test func(*testing.T, cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := cluster{t: t, a: new(server), b: new(server)}
		c.b.standby.Store(true)
		var err error
		c.Cluster, err = rotasql.OpenCluster(membersOf(t, false, []*server{c.a, c.b}), rotasql.ClusterConfig{Dialect: rotasql.Postgres})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, c.Close()) })
		time.Sleep(time.Second)
		test(t, c)
	})
}

type querier interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

// who returns the server that answers, or the error.
func who(ctx context.Context, q querier) string {
	name, err := names(q.QueryContext(ctx, ""))
	if err != nil {
		return err.Error()
	}
	return name
}

func (c cluster) secondOld() context.Context {
	return rotasql.FreshAsOf(c.t.Context(), time.Now().Add(-time.Second/2))
}

func TestOnlyMarkedWorkUsesAFreshReplica(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		db, old := c.DB(), c.secondOld()
		assert.Equal(t, []string{"a", "b", "a"}, []string{who(t.Context(), db), who(old, db), who(rotasql.FreshAsOf(old, time.Now()), db)})
		for ctx, want := range map[context.Context]string{t.Context(): "a", old: "b"} {
			tx, err := db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
			require.NoError(t, err)
			assert.Equal(t, want, who(t.Context(), tx))
			require.NoError(t, tx.Commit())

			conn, err := db.Conn(ctx)
			require.NoError(t, err)
			assert.Equal(t, want, who(old, conn))
			assert.Regexp(t, map[string]string{"a": "^a$", "b": "not marked"}[want], who(t.Context(), conn))
			require.NoError(t, conn.Close())
		}

		c.a.offset.Add(100)
		time.Sleep(3 * time.Second)
		assert.Equal(t, []string{"b", "a"}, []string{who(old, db), who(c.secondOld(), db)})

		page := httptest.NewRecorder()
		rotahttp.StatusHandler(c.Group()).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
		assert.Regexp(t, `primary<(?s:.*)replica, [23][.\d]* s behind`, page.Body.String())
		var series []string
		for _, f := range metrics.OfGroup() {
			f.Samples(metrics.Read(c.Group()), func(value float64, labels ...string) {
				series = append(series, fmt.Sprintf("%s%v %.0f", f.Name, labels, value))
			})
		}
		assert.Subset(t, series, []string{"rota_member_role[a primary] 1", "rota_member_lag_seconds[b] 3"})
	})
}

func TestMarkedReadsGoToThePrimaryWhenTheReplicaCannotServe(t *testing.T) {
	for name, spoil := range map[string]func(cluster){
		"fails":  func(c cluster) { c.b.firstRow = stateError("53200") },
		"hangs":  func(c cluster) { c.b.frozen.Store(true) },
		"drains": func(c cluster) { require.NoError(t, c.Group().Drain("b")) },
		"leaves": func(c cluster) { require.NoError(t, c.Group().Update(c.Group().Members()[:1])) },
	} {
		withCluster(t, func(t *testing.T, c cluster) {
			spoil(c)
			assert.Zero(t, steadily(t, 300, func(ctx context.Context) error {
				_, err := names(c.DB().QueryContext(rotasql.FreshAsOf(ctx, time.Time{}), ""))
				return err
			}), name)
		})
	}
}

func TestStateFollowsTheChecksWithNoTraffic(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		for _, want := range []upstream.State{upstream.Down, upstream.Healthy} {
			c.a.frozen.Store(want == upstream.Down)
			time.Sleep(20 * time.Second)
			assert.Equal(t, want, c.Group().Stats()[0].State)
		}
	})
}

func TestALoneReadLeavesAReplicaThatHangs(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		c.b.frozen.Store(true)
		began := time.Now()
		assert.Equal(t, "a", who(c.secondOld(), c.DB()))
		assert.Less(t, time.Since(began), 2*time.Second)
	})
}

// Behind PgBouncer, slow reads can take all connections to the server, and the checks then wait.
func TestAReadThatHoldsUpTheChecksStillEnds(t *testing.T) {
	for maxAttempts, runs := range map[int]int{0: 3, 1: 1, 2: 2} {
		withCluster(t, func(t *testing.T, c cluster) {
			require.NoError(t, c.Group().Reconfigure(upstream.Config[*sql.DB]{MaxAttempts: maxAttempts}))
			for _, s := range []*server{c.a, c.b} {
				s.onRun = func() {
					s.frozen.Store(true)
					time.AfterFunc(5*time.Second, func() { s.frozen.Store(false) })
				}
			}
			ctx, cancel := context.WithTimeout(c.secondOld(), time.Minute)
			defer cancel()
			assert.Regexp(t, "^[ab]$", who(ctx, c.DB()))
			assert.EqualValues(t, runs, c.a.runs.Load()+c.b.runs.Load())
		})
	}
}

func TestAMarkedReadOutlivesThePrimary(t *testing.T) {
	for dies, want := range map[bool]string{true: "b", false: "unexpected EOF"} {
		withCluster(t, func(t *testing.T, c cluster) {
			c.a.offset.Add(100) // the replica is late
			c.a.firstRow = io.ErrUnexpectedEOF
			c.a.onRun = func() { c.a.dead.Store(dies) }
			time.Sleep(time.Second + 10*time.Millisecond)
			time.AfterFunc(2*time.Second, func() { c.b.standby.Store(false) })
			assert.Equal(t, want, who(c.secondOld(), c.DB()))
			assert.EqualValues(t, 1, c.a.runs.Load())
		})
	}
}

func TestAWriteIsNotSentAfterADialThatOutlastsAFailover(t *testing.T) {
	for _, row := range []struct{ prepared, sameID bool }{{false, false}, {true, false}, {true, true}} {
		withCluster(t, func(t *testing.T, c cluster) {
			st, err := c.DB().Prepare("")
			require.NoError(t, err)
			defer st.Close()
			time.Sleep(10 * time.Millisecond) // between two checks
			c.a.restarts.Add(1)
			c.a.dialTakes.Store(int64(10 * time.Second))
			time.AfterFunc(3*time.Second, func() {
				if c.b.standby.Store(false); row.sameID {
					c.update(func(list []upstream.Member[*sql.DB]) []upstream.Member[*sql.DB] {
						list[1].ID = "a"
						return list[1:]
					})
				}
			})
			c.a.onRun = func() { assert.True(t, c.b.standby.Load(), "it was sent after the failover") }
			if row.prepared {
				_, err = st.Exec()
			} else {
				_, err = c.DB().Exec("")
			}
			require.ErrorContains(t, err, "has been replaced")
			assert.Zero(t, c.b.runs.Load())
		})
	}
}

func TestARefusedLoginIsReportedAtOnce(t *testing.T) {
	for refusal, wait := range map[error]time.Duration{
		stateError("28P01"):                                           0,
		poolerError("SASL authentication failed"):                     0,
		poolerError("no such database: shop"):                         0,
		poolerError("unsupported startup parameter: search_path"):     0,
		poolerError("server login has been failing, try again later"): 30 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &server{connect: fmt.Errorf("failed to connect to `user=app`: %w", errors.Join(refusal))} // as pgx has it
			c, err := rotasql.OpenCluster(membersOf(t, false, []*server{s}), rotasql.ClusterConfig{Dialect: rotasql.Postgres})
			require.NoError(t, err)
			defer c.Close()
			began := time.Now()
			require.ErrorIs(t, c.DB().Ping(), refusal)
			assert.Equal(t, wait, time.Since(began), refusal)
		})
	}
}

func TestWritesBesideAPrimaryThatHangsRunOnce(t *testing.T) {
	for _, promoted := range []bool{true, false} {
		withCluster(t, func(t *testing.T, c cluster) {
			c.Group().Members()[0].Value.SetMaxOpenConns(4)
			c.a.frozen.Store(true)
			time.AfterFunc(2*time.Second, func() { c.b.standby.Store(!promoted) })
			time.AfterFunc(3*time.Second, func() { c.a.frozen.Store(promoted) })
			lost := steadily(t, 400, func(ctx context.Context) error {
				_, err := c.DB().ExecContext(ctx, "")
				return err
			})
			assert.LessOrEqual(t, lost, map[bool]int{true: 4}[promoted], "only those that had a connection to the old primary")
			assert.EqualValues(t, 400, c.a.runs.Load()+c.b.runs.Load())
		})
	}
}

func TestFullPoolsMakeNoReplicaLate(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		c.Group().Members()[0].Value.SetMaxOpenConns(3)
		time.Sleep(time.Second)
		var work sync.WaitGroup
		for range 6 {
			work.Go(func() {
				_, err := c.DB().Exec("15s")
				assert.NoError(t, err)
			})
		}
		for range 30 {
			time.Sleep(time.Second)
			assert.Equal(t, "b", who(c.secondOld(), c.DB()))
		}
		work.Wait()
	})
}

func TestWaitForAPrimaryEndsWithTheReasons(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		c.a.standby.Store(true)
		time.Sleep(time.Second)
		began := time.Now()
		err := c.DB().Ping()
		require.ErrorIs(t, err, rota.ErrNoNodes)
		require.ErrorContains(t, err, `"a": it is a standby`)
		assert.Equal(t, 30*time.Second, time.Since(began))

		require.NoError(t, c.Group().Reconfigure(upstream.Config[*sql.DB]{RetryFor: 5 * time.Second}))
		require.ErrorIs(t, c.DB().Ping(), rota.ErrNoNodes)
		assert.Equal(t, 35*time.Second, time.Since(began))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, c.DB().PingContext(ctx), context.DeadlineExceeded)

		time.AfterFunc(time.Second, func() { assert.NoError(t, c.Close()) })
		require.ErrorIs(t, c.DB().Ping(), upstream.ErrClosed)
	})
}

func TestWorkThatWasInterruptedEndsWithTheReasonsToo(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		c.a.frozen.Store(true)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		err := c.DB().PingContext(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, rota.ErrNoNodes)
		require.ErrorContains(t, err, `"b": it is a standby`)
	})
}

func TestOpenClusterNamesWhatIsWrong(t *testing.T) {
	_, err := rotasql.OpenCluster(nil, rotasql.ClusterConfig{})
	require.ErrorContains(t, err, "Dialect")
	_, err = rotasql.OpenCluster([]upstream.Member[*sql.DB]{{ID: "a"}}, rotasql.ClusterConfig{Dialect: rotasql.MySQL})
	require.ErrorContains(t, err, `"a" has no *sql.DB`)
}

func ExampleOpenCluster() {
	primary, replica := &server{name: "the primary"}, &server{name: "a replica"} // stand-ins for a driver
	replica.standby.Store(true)
	servers := []upstream.Member[*sql.DB]{{ID: "a", Value: sql.OpenDB(primary)}, {ID: "b", Value: sql.OpenDB(replica)}}
	defer servers[0].Value.Close()
	defer servers[1].Value.Close()
	cluster, _ := rotasql.OpenCluster(servers, rotasql.ClusterConfig{Dialect: rotasql.Postgres})
	defer cluster.Close()

	fmt.Println(who(context.Background(), cluster.DB()))
	fmt.Println(who(rotasql.FreshAsOf(context.Background(), time.Now().Add(-time.Minute)), cluster.DB()))
	// Output:
	// the primary
	// a replica
}

func (c cluster) update(edit func(list []upstream.Member[*sql.DB]) []upstream.Member[*sql.DB]) {
	require.NoError(c.t, c.Group().Update(edit(c.Group().Members())))
}

func (c cluster) replacePools() {
	require.NoError(c.t, c.Group().Update(membersOf(c.t, false, []*server{c.a, c.b})))
}

func TestNewPoolsAndAFlappingListKeepTheRoles(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		c.b.standby.Store(false)
		time.Sleep(time.Minute)
		c.a.dialTakes.Store(int64(500 * time.Millisecond))
		c.replacePools()
		assert.Equal(t, "a", who(t.Context(), c.DB()))

		c.a.dead.Store(true)
		list := c.Group().Members()
		for _, listed := range []int{1, 2} {
			require.NoError(t, c.Group().Update(list[:listed]))
			time.Sleep(10 * time.Second)
		}
		c.a.dead.Store(false)
		assert.Equal(t, "a", who(t.Context(), c.DB()))
		require.NoError(t, c.Close()) // before the new pools
	})
}

func TestNewPoolForThePrimaryDoesNotWaitForAHungReplica(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		c.b.frozen.Store(true)
		c.replacePools()
		began := time.Now()
		assert.Equal(t, "a", who(t.Context(), c.DB()))
		assert.Less(t, time.Since(began), 500*time.Millisecond)
		require.NoError(t, c.Close())
	})
}

func TestANewInstanceOfAReplicaIsNotFreshUntilItIsChecked(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		c.a.offset.Store(1000)
		c.b.offset.Store(1000)
		time.Sleep(time.Second)
		c.b.offset.Store(5)
		c.update(func(list []upstream.Member[*sql.DB]) []upstream.Member[*sql.DB] {
			list[1].Instance = "new"
			return list
		})
		assert.Equal(t, "a", who(c.secondOld(), c.DB()))
	})
}

func TestAReadLeavesARemovedReplicaThatHangs(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		c.b.onRun = func() {
			c.b.frozen.Store(true)
			c.update(func(list []upstream.Member[*sql.DB]) []upstream.Member[*sql.DB] { return list[:1] })
		}
		ctx, cancel := context.WithTimeout(c.secondOld(), 5*time.Second)
		defer cancel()
		assert.Equal(t, "a", who(ctx, c.DB()))
	})
}

func TestQueuedWorkFollowsRolesAndFreshness(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		require.NoError(t, c.Group().Reconfigure(upstream.Config[*sql.DB]{MaxInFlight: 1}))
		tx, err := c.DB().Begin()
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		assert.Equal(t, "b", who(rotasql.FreshAsOf(ctx, time.Now()), c.DB()))

		time.AfterFunc(500*time.Millisecond, func() { c.a.standby.Store(true); c.b.standby.Store(false) })
		assert.Equal(t, "b", who(ctx, c.DB()))
		require.NoError(t, tx.Rollback())
	})
}

func TestATransactionOnAMarkedConnTakesTheMarkThatBeganIt(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		conn, err := c.DB().Conn(c.secondOld())
		require.NoError(t, err)
		defer conn.Close()
		assert.Equal(t, "b", who(c.secondOld(), conn))
		later := c.secondOld()
		tx, err := conn.BeginTx(later, nil)
		require.NoError(t, err)
		assert.Equal(t, "b", who(later, tx))
		assert.Contains(t, who(c.secondOld(), tx), "needs a fresher one")
		require.NoError(t, tx.Rollback())
	})
}

func TestAReadThatHasFailedOnceWaitsForAPrimaryThatPauses(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		c.b.firstRow = stateError("40001")
		time.AfterFunc(4*time.Second, func() { c.a.frozen.Store(true) })
		time.AfterFunc(6*time.Second, func() { c.a.frozen.Store(false) })
		name, err := names(c.DB().QueryContext(c.secondOld(), "a:10s"))
		require.NoError(t, err)
		assert.Equal(t, "a", name)
	})
}

func TestAListOfOnlyThePrimaryCanSwitchBack(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		list := c.Group().Members()
		for _, i := range []int{0, 1, 0} {
			c.a.standby.Store(i != 0)
			c.b.standby.Store(i != 1)
			require.NoError(t, c.Group().Update(list[i:i+1]))
			assert.Equal(t, list[i].ID, who(t.Context(), c.DB()))
			time.Sleep(15 * time.Second)
		}
	})
}

func TestAReadThatWaitsInVainKeepsItsFirstError(t *testing.T) {
	withCluster(t, func(t *testing.T, c cluster) {
		c.a.dead.Store(true)
		time.Sleep(time.Second)
		c.b.firstRow = stateError("53200")
		assert.Regexp(t, `(?s)53200.*no primary`, who(rotasql.FreshAsOf(t.Context(), time.Time{}), c.DB()))
	})
}
