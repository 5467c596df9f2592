// Package upstream decides who is fit to serve. A [Group] adds load, health and
// retries to any picker, for any protocol.
//
// Each attempt at a piece of work holds a [Lease] on one member and ends it with
// an [Outcome]. From those the group learns which members are busy, slow, failing
// or silent. [Group.Do] wraps that cycle for the simple case.
//
// # Your own protocol
//
// Packages rotahttp, rotagrpc and rotasql also use these:
//
//   - [Lease.Duplicate], [Lease.Rescue] and [Lease.Replaces], for a second lease when a hedge or a
//     rescue is due.
//   - [Group.TryAcquireOther], for a retry that something else has decided on.
//   - [Group.SetConnection], if you keep one connection to each member.
//   - [Group.SetListError] and [Group.ReportRole], for the status page and metrics.
//   - [Group.Revision], to know whether your copy of [Group.Members] is out of date.
//   - [Group.RetryLimits] and [Group.GuardReconfigure], to keep your own settings in step with the group's.
package upstream
