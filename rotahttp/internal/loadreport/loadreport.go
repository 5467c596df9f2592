// Package loadreport asks HTTP backends for their load, and reads their answers.
package loadreport

import (
	"context"
	"fmt"
	"log/slog"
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
	reports *orca.Reader
	asks    bool // each request asks for a report

	// A group begins its checks before upstream.New has returned it.
	group    *upstream.Group[*url.URL]
	hasGroup chan struct{} // closed once group is set
}

// NewReader takes the group's policy, and the name of the metric if the user has given one.
// log is told if no backend reports that metric.
func NewReader(policy upstream.Policy, name string, log *slog.Logger) (*Reader, error) {
	reports, err := orca.NewReader(policy, name, log)
	if err != nil {
		return nil, fmt.Errorf("rotahttp: %w", err)
	}
	if reports == nil {
		return nil, nil
	}
	return &Reader{reports: reports, asks: name != "", hasGroup: make(chan struct{})}, nil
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
	if r != nil {
		orca.ToLease(r.reports.FromHeader(fields), l)
	}
}

// ReadCheck takes the report from the answer to a health check, whose context is ctx.
func (r *Reader) ReadCheck(ctx context.Context, response *http.Response) {
	if r == nil {
		return
	}
	load := r.reports.FromHeader(response.Trailer)
	if !load.Found() {
		load = r.reports.FromHeader(response.Header)
	}
	if load.Found() {
		<-r.hasGroup
		orca.ToGroup(load, r.group, checked.ID(ctx))
	}
}

// IsField reports whether a field, named in its canonical form, holds a report.
func IsField(name string) bool { return orca.IsField(name) }

// Drop is for the proxy, whose client would take a backend's report for the proxy's.
func Drop(fields http.Header) { orca.Drop(fields) }
