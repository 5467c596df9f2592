package route

import (
	"sync/atomic"

	"github.com/rota/rota/upstream/internal/attempt"
	"github.com/rota/rota/upstream/internal/member"
)

// TiedKey returns the hash of an attempt's key, and whether the key's work all goes to n.
// Only a picker can spread that work. Under every policy its retries, rescues and overflow
// go to the same members each time.
func (r *Router) TiedKey(n *member.Node, a *attempt.State) (hash uint64, tied bool) {
	hash, keyed := a.Key.Hash()
	if k := r.answeredKeyOf(a); k != nil && k.answeredElsewhere(hash, n) {
		return hash, false
	}
	return hash, keyed && (r.config().Policy.UsesKeys || a.Origin != attempt.Picked)
}

// answeredKeys remembers where some keys were last answered, under a user's own picker. A key's
// failures count against a member only once, in case the picker sends all of one bad key's work
// there. If another member answers the same key, the key is not at fault, and they all count.
//
// Keys share the places. That loses nothing, because it takes few keys to hide a failure.
type answeredKeys [256]answeredKey

// An answeredKey's two words can be out of step for an instant, which misjudges one attempt.
type answeredKey struct {
	key  atomic.Uint64
	node atomic.Pointer[member.Node] // nil if the place is empty
}

// answeredKeyOf returns nil unless the attempt has a key for a user's own picker.
func (r *Router) answeredKeyOf(a *attempt.State) *answeredKey {
	if hash, keyed := a.Key.Hash(); keyed && r.config().Policy.Foreign && a.Origin != attempt.Pinned {
		return &r.answeredKeys[hash%uint64(len(r.answeredKeys))]
	}
	return nil
}

// KeyAnswered records that n has answered an attempt.
func (r *Router) KeyAnswered(n *member.Node, a *attempt.State) {
	if k := r.answeredKeyOf(a); k != nil && a.Origin == attempt.Picked {
		hash, _ := a.Key.Hash()
		k.answered(hash, n)
	}
}

// KeyFailed records that n has failed an attempt.
func (r *Router) KeyFailed(n *member.Node, a *attempt.State) {
	if k := r.answeredKeyOf(a); k != nil {
		if hash, _ := a.Key.Hash(); k.key.Load() == hash {
			k.node.CompareAndSwap(n, nil)
		}
		r.AskAgain(n, a)
	}
}

// AskAgain is for a key that is in trouble on n. A rotation that is in step with a few keys
// always gives each the same member, so no other ever answers it. Another pick shows that
// the key is not tied to n. It costs some member a turn.
func (r *Router) AskAgain(n *member.Node, a *attempt.State) {
	hash, _ := a.Key.Hash()
	k, v := r.answeredKeyOf(a), r.view.Load()
	if k == nil || v == nil || k.answeredElsewhere(hash, n) {
		return
	}
	for _, t := range v.tiers {
		if req := (Request{Key: a.Key}); t.given[n] && t.pick(&req) == nil && req.First != nil && req.First != n {
			k.answered(hash, req.First)
		}
	}
}

func (keys *answeredKeys) clear() {
	for i := range keys {
		keys[i].node.Store(nil)
	}
}

func (k *answeredKey) answered(key uint64, n *member.Node) {
	if k.key.Load() != key || k.node.Load() != n { // a load is far cheaper than a store
		k.key.Store(key)
		k.node.Store(n)
	}
}

func (k *answeredKey) answeredElsewhere(key uint64, n *member.Node) bool {
	last := k.node.Load()
	return last != nil && last != n && k.key.Load() == key
}
