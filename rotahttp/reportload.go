package rotahttp

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/rota/rota/internal/protocol/orca"
)

// ReportLoad is for a backend whose gateways use the policy shortest-queue. It adds an ORCA
// load report to each response:
//
//	Endpoint-Load-Metrics: TEXT named_metrics.requests_in_flight=3
//
// The count is of the requests inside next as the response begins, this one included. So
// wrap the server's whole handler once, outside any queue of your own. A response that
// already has a report is left as it is.
func ReportLoad(next http.Handler) http.Handler {
	var inFlight atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inFlight.Add(1)
		defer inFlight.Add(-1)
		reporter := &loadWriter{ResponseWriter: w, inFlight: &inFlight}
		next.ServeHTTP(reporter, r)
		reporter.begin() // if next has written nothing
	})
}

// A loadWriter adds the report as the final response begins.
type loadWriter struct {
	http.ResponseWriter
	inFlight *atomic.Int64
	begun    bool
}

func (w *loadWriter) begin() {
	if w.begun {
		return
	}
	w.begun = true
	if header := w.Header(); !orca.HasReport(header) {
		header[orca.Header] = []string{orca.Text(int(w.inFlight.Load()))}
	}
}

func (w *loadWriter) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.begin()
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *loadWriter) Write(p []byte) (int, error) {
	w.begin()
	return w.ResponseWriter.Write(p)
}

// ReadFrom keeps the server's fast way to send a file.
func (w *loadWriter) ReadFrom(r io.Reader) (int64, error) {
	w.begin()
	return io.Copy(w.ResponseWriter, r)
}

func (w *loadWriter) Flush() { _ = w.FlushError() }

func (w *loadWriter) FlushError() error {
	w.begin()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *loadWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func (w *loadWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
