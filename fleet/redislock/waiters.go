package redislock

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// A waiter is one call that is waiting for a lock, on every server.
type waiter struct {
	claim *claim
	woken chan struct{}
}

func (c *claim) join() *waiter {
	w := &waiter{c, make(chan struct{}, 1)}
	for _, s := range c.servers {
		for _, prefix := range c.kind.channels {
			s.waiters.add(prefix+c.tag, w)
		}
	}
	return w
}

// leave ends a wait, if there was one. A release wakes only the oldest waiter, so if
// that one gives up, it wakes the next.
func (w *waiter) leave(gaveUp bool) {
	if w == nil {
		return
	}
	for _, s := range w.claim.servers {
		for _, prefix := range w.claim.kind.channels {
			s.waiters.remove(prefix+w.claim.tag, w, gaveUp)
		}
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// waiters share one subscription connection to a server, which is made on first use.
type waiters struct {
	core    *core
	client  redis.UniversalClient
	start   sync.Once
	changed chan struct{}

	mu     sync.Mutex
	topics map[string]*topic // by channel; guarded by mu
}

type topic struct {
	waiters               []*waiter // oldest first
	subscribed, confirmed bool      // its subscription
}

func (ws *waiters) init(c *core, client redis.UniversalClient) {
	ws.core, ws.client, ws.changed, ws.topics = c, client, make(chan struct{}, 1), map[string]*topic{}
}

// add registers a waiter, and wakes it once its subscription is confirmed. It must then
// ask again, because the lock may have been released before the subscription began.
func (ws *waiters) add(channel string, w *waiter) {
	ws.start.Do(func() { ws.core.busy.Go(ws.subscribe) })
	ws.mu.Lock()
	defer ws.mu.Unlock()
	t := ws.topics[channel]
	if t == nil {
		t = new(topic)
		ws.topics[channel] = t
		signal(ws.changed)
	}
	if t.waiters = append(t.waiters, w); t.confirmed {
		signal(w.woken)
	}
}

func (ws *waiters) remove(channel string, w *waiter, passOn bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	t := ws.topics[channel]
	at := slices.Index(t.waiters, w)
	t.waiters = slices.Delete(t.waiters, at, at+1)
	if passOn && at == 0 && len(t.waiters) > 0 {
		signal(t.waiters[0].woken)
	}
}

// subscribe keeps the subscriptions in step with the topics until the locker closes.
// Waiters never do that themselves, as it can block for longer than their contexts.
func (ws *waiters) subscribe() {
	ctx := ws.core.ctx
	subscription := ws.client.Subscribe(ctx)
	defer subscription.Close()
	ws.core.busy.Go(func() { ws.deliver(subscription) })
	sweep := time.NewTicker(time.Second) // a busy lock's topic stays between waits
	defer sweep.Stop()
	for {
		var sweeping bool
		select {
		case <-ctx.Done():
			return
		case <-ws.changed:
		case <-sweep.C:
			sweeping = true
		}
		// go-redis remembers these even if they fail, and acts on them when it reconnects.
		add, drop := ws.differences(sweeping)
		if len(add) > 0 {
			_ = subscription.Subscribe(ctx, add...)
		}
		if len(drop) > 0 {
			_ = subscription.Unsubscribe(ctx, drop...)
		}
	}
}

func (ws *waiters) differences(sweeping bool) (add, drop []string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for channel, t := range ws.topics {
		if !t.subscribed {
			t.subscribed, add = true, append(add, channel)
		} else if sweeping && len(t.waiters) == 0 {
			delete(ws.topics, channel)
			drop = append(drop, channel)
		}
	}
	return add, drop
}

func (ws *waiters) deliver(subscription *redis.PubSub) {
	for event := range subscription.ChannelWithSubscriptions() {
		ws.mu.Lock()
		switch event := event.(type) {
		case *redis.Subscription: // which comes again after a reconnection
			if t := ws.topics[event.Channel]; t != nil && event.Kind == "subscribe" {
				t.confirmed = true
				t.wake(func(int, *waiter) bool { return true })
			}
		case *redis.Message:
			if t := ws.topics[event.Channel]; t != nil {
				t.wakeFor(event)
			}
		}
		ws.mu.Unlock()
	}
}

// wakeFor wakes the waiters that a message may let in.
func (t *topic) wakeFor(message *redis.Message) {
	if strings.HasPrefix(message.Channel, turnChannel) {
		t.wake(func(_ int, w *waiter) bool { return w.claim.owner == message.Payload })
		return
	}
	// Redisson's messages name nobody. Wake the oldest waiter, or all the readers that
	// came before any other kind.
	onlyReaders := true
	t.wake(func(i int, w *waiter) bool {
		onlyReaders = onlyReaders && w.claim.kind == read
		return i == 0 || onlyReaders
	})
}

func (t *topic) wake(chosen func(int, *waiter) bool) {
	for i, w := range t.waiters {
		if chosen(i, w) {
			signal(w.woken)
		}
	}
}
