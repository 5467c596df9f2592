// Package upstream decides who is fit to serve. A [Group] adds load, health and
// retries to any picker, for any protocol.
//
// Each attempt at a piece of work holds a [Lease] on one member and ends it with
// an [Outcome]. From those the group learns which members are busy, slow, failing
// or silent. [Group.Do] wraps that cycle for the simple case.
package upstream
