package upstream_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

func ExampleGroup() {
	group, err := upstream.New([]upstream.Member[string]{
		{ID: "main", Value: "10.0.0.1:25"},
		{ID: "spare", Value: "10.0.0.2:25", Priority: 1},
	}, upstream.Config[string]{})
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()

	err = group.Do(context.Background(), rota.NoKey, func(_ context.Context, address string) (upstream.Outcome, error) {
		fmt.Println("trying", address)
		if address == "10.0.0.1:25" {
			return upstream.Unreachable, errors.New("connection refused")
		}
		return upstream.Success, nil
	})
	fmt.Println(err)
	// Output:
	// trying 10.0.0.1:25
	// trying 10.0.0.2:25
	// <nil>
}

func ExampleFinal() {
	group, err := upstream.New([]upstream.Member[string]{
		{ID: "main", Value: "10.0.0.1:25"},
		{ID: "spare", Value: "10.0.0.2:25", Priority: 1},
	}, upstream.Config[string]{})
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()

	lease, err := group.Hold(context.Background(), rota.NoKey, func(_ context.Context, address string) (upstream.Outcome, error) {
		fmt.Println("sending mail to", address)
		return upstream.Failure, upstream.Final(errors.New("no answer")) // the mail may have arrived
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	lease.Done(upstream.Success)
	// Output:
	// sending mail to 10.0.0.1:25
	// no answer
}

func ExampleLease() {
	group, err := upstream.New([]upstream.Member[string]{{ID: "only"}}, upstream.Config[string]{})
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()

	ctx := context.Background()
	lease, err := group.Acquire(ctx, rota.NoKey)
	if err != nil {
		fmt.Println(err)
		return
	}
	if lease, err = lease.Retry(ctx, upstream.Failure); err != nil {
		fmt.Println(err)
		lease.Done(upstream.Failure) // it is still open
	}
	fmt.Println(group.Stats()[0].Failures)
	// Output:
	// upstream: no retry: none left to try
	// 1
}

func ExampleNode() {
	// A picker of your own gets health and retries too.
	group, err := upstream.New([]upstream.Member[string]{{ID: "near"}, {ID: "far"}}, upstream.Config[string]{
		NewPicker: func() rota.Picker[*upstream.Node[string]] {
			distance := map[string]int{"near": 1, "far": 10}
			return rota.NewLeastLoaded(nil, func(n *upstream.Node[string]) float64 {
				return float64(distance[n.ID()] * (n.InFlight() + 1))
			})
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()

	lease, _ := group.TryAcquire(rota.NoKey)
	defer lease.Done(upstream.Success)
	fmt.Println(lease.Node().ID())
	// Output: near
}

func ExampleGroup_Drain() {
	group, err := upstream.New([]upstream.Member[string]{{ID: "a"}, {ID: "b"}}, upstream.Config[string]{})
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()

	_ = group.Drain("a")
	_ = group.Update(group.Members()) // as discovery would
	fmt.Println(group.WaitDrained(context.Background(), "a"), group.Stats()[0].State)
	_ = group.Resume("a")
	fmt.Println(group.Stats()[0].State)
	// Output:
	// <nil> draining
	// healthy
}

func ExampleEvent() {
	group, err := upstream.New(nil, upstream.Config[string]{
		OnEvent: func(e upstream.Event) { fmt.Println(e.ID, "is", e.To) },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()

	_ = group.Update([]upstream.Member[string]{{ID: "a"}})
	_ = group.Update([]upstream.Member[string]{{ID: "a", Draining: true}})
	// Output:
	// a is healthy
	// a is draining
}

func ExampleHedge() {
	group, err := upstream.New([]upstream.Member[string]{{ID: "a", Value: "slow"}, {ID: "b", Value: "quick", Priority: 1}},
		upstream.Config[string]{Hedge: upstream.Hedge{Ratio: 0.5, Delay: 10 * time.Millisecond}})
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()
	for range 100 { // earlier work earns the budget
		lease, _ := group.TryAcquire(rota.NoKey)
		lease.Done(upstream.Success)
	}

	answers := make(chan string, 2) // work may run twice at once, so it must only read
	err = group.Do(context.Background(), rota.NoKey, func(ctx context.Context, server string) (upstream.Outcome, error) {
		if server == "slow" {
			<-ctx.Done()
			return upstream.Canceled, ctx.Err()
		}
		answers <- server
		return upstream.Success, nil
	})
	fmt.Println(<-answers, err, group.Totals().Hedges)
	// Output: quick <nil> 1
}

func ExampleLease_SetError() {
	group, err := upstream.New([]upstream.Member[string]{{ID: "only"}}, upstream.Config[string]{
		OnEvent: upstream.LogEvents(nil), // logs an ejection, with the last error
	})
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()

	if lease, err := group.TryAcquire(rota.NoKey); err == nil {
		lease.SetError(errors.New("the certificate has expired"))
		lease.Done(upstream.Unreachable)
	}
	fmt.Println(group.Stats()[0].LastError)
	// Output: the certificate has expired
}

func ExampleListStats() {
	group, err := upstream.New([]upstream.Member[string]{{ID: "only"}}, upstream.Config[string]{})
	if err != nil {
		log.Fatal(err)
	}
	defer group.Close()

	group.SetListError(errors.New("the registry does not answer"))
	if list := group.ListStats(); !list.StaleSince.IsZero() {
		fmt.Println("stale:", list.Error)
	}
	// Output: stale: the registry does not answer
}
