// Package loadreport asks HTTP backends for their load, and reads their answers.
package loadreport

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/rota/rota/internal/base/checked"
	"github.com/rota/rota/internal/protocol/orca"
	"github.com/rota/rota/upstream"
)

// A Reader takes the backends' load reports to the group. It is nil, and does nothing,
// under a policy that has no use for them.
type Reader struct {
	metric orca.Metric
	asks   bool // each request asks for a report

	// A group begins its checks before upstream.New has returned it.
	group    *upstream.Group[*url.URL]
	hasGroup chan struct{} // closed once group is set
}

// NewReader takes the group's policy, and the name of the metric if the user has given one.
func NewReader(policy upstream.Policy, name string) (*Reader, error) {
	metric, err := orca.MetricFor(policy, name)
	if err != nil {
		return nil, fmt.Errorf("rotahttp: %w", err)
	}
	if metric == "" {
		return nil, nil
	}
	return &Reader{metric: metric, asks: name != "", hasGroup: make(chan struct{})}, nil
}

// SetGroup must be called once. ReadCheck waits for it.
func (r *Reader) SetGroup(group *upstream.Group[*url.URL]) {
	if r != nil {
		r.group = group
		close(r.hasGroup)
	}
}

// Ask makes a request ask for a report. The request must be ours, but its header may still
// be the caller's.
func (r *Reader) Ask(out *http.Request) {
	if r != nil && r.asks {
		out.Header = withLoadFormat(out.Header)
	}
}

func withLoadFormat(header http.Header) http.Header {
	if strings.EqualFold(header.Get(orca.FormatHeader), "JSON") {
		return header // the caller wants to read the report too, and we can read that form
	}
	asking := make(http.Header, len(header)+1)
	maps.Copy(asking, header)
	asking[orca.FormatHeader] = []string{"TEXT"}
	return asking
}

// Read takes the report from a response's header or trailer. Call it before the lease
// ends, since the backend has counted this request.
func (r *Reader) Read(l upstream.Lease[*url.URL], fields http.Header) {
	if r == nil {
		return
	}
	if count, ok := r.metric.FromHeader(fields); ok {
		l.Report(count)
	}
}

// ReadCheck takes the report from the answer to a health check, whose context is ctx.
func (r *Reader) ReadCheck(ctx context.Context, response *http.Response) {
	if r == nil {
		return
	}
	count, ok := r.metric.FromHeader(response.Trailer)
	if !ok {
		count, ok = r.metric.FromHeader(response.Header)
	}
	if !ok {
		return
	}
	if r.metric == orca.InFlight {
		count = max(count-1, 0) // the check itself
	}
	<-r.hasGroup
	r.group.Report(checked.ID(ctx), count)
}

// IsField reports whether a field, named in its canonical form, holds a report.
func IsField(name string) bool { return name == orca.Header || name == orca.BinaryHeader }

// Drop is for the proxy, whose client would take a backend's report for the proxy's.
func Drop(fields http.Header) {
	delete(fields, orca.Header)
	delete(fields, orca.BinaryHeader)
}
