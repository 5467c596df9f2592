package rotahttp_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/upstream"
)

// These tests send the same random exchanges through rota and through a plain
// http.Transport, and compare what the client and the backends received.

var paritySeed = flag.Uint64("parity.seed", 1, "the seed of the exchanges that are compared with net/http")

func TestParityOfRandomExchanges(t *testing.T) {
	t.Parallel()
	scripts := scriptsFor(*paritySeed, 80,
		scriptNormal, scriptSourceFails, scriptEarlyHead, scriptBreakInUpload, scriptStopAtStart,
		scriptNormal, scriptSourceFailsLate, scriptEarlyAnswer, scriptBreakBeforeResponse, scriptStopInHeaders,
		scriptNormal, scriptSlow, scriptTooLarge, scriptBreakInResponse, scriptStopInUpload,
		scriptNormal, scriptBreakBeforeResponse, scriptStopBeforeResponse, scriptStopInResponse, scriptCloseInResponse)
	parityEachProtocol(t, 0, func(t *testing.T, site *paritySite) {
		want := site.throughNetHTTP(t, scripts, 8, 0)
		site.compare(t, "one backend", want, 8, members(site.backends[0]), config{})
		site.compare(t, "hedges, retries and a queue", want, 8, members(site.backends...), parityHedging(2))
	})
}

// With the backends in order, the first attempt goes to backend 0 and the hedge to another.
func TestParityOfHedgedRequests(t *testing.T) {
	t.Parallel()
	scripts := scriptsFor(*paritySeed, 18, scriptSlow, scriptSlowWrite, scriptSlow)
	parityEachProtocol(t, 0, func(t *testing.T, site *paritySite) {
		cfg := parityHedging(0)
		cfg.Group.Ejection.Disabled = true
		writes := slices.DeleteFunc(slices.Clone(scripts), func(s *script) bool { return !s.is(scriptSlowWrite) })
		others := slices.DeleteFunc(slices.Clone(scripts), func(s *script) bool { return s.is(scriptSlowWrite) })
		site.compare(t, "a refused copy", site.throughNetHTTP(t, writes, 8, 0), 4, inOrder(site.backends...), cfg)
		site.compare(t, "an equal copy", site.throughNetHTTP(t, others, 8, 0), 2, inOrder(site.backends...), cfg)
	})
}

func TestParityOfTimeouts(t *testing.T) {
	t.Parallel()
	// The backends never go on, so any timeout gives the same result.
	const timeout = 10 * time.Millisecond
	beforeHead, afterHead := scriptsFor(*paritySeed, 4, scriptResponseTimeout), scriptsFor(*paritySeed, 4, scriptBodyTimeout)
	parityEachProtocol(t, 0, func(t *testing.T, site *paritySite) {
		want := site.throughNetHTTP(t, beforeHead, 4, timeout)
		site.compare(t, "ResponseTimeout", want, 4, members(site.backends[0]), config{ResponseTimeout: timeout})
		cfg := parityHedging(0)
		cfg.ResponseTimeout, cfg.Group.Ejection.Disabled = timeout, true
		site.compare(t, "ResponseTimeout with retries", want, 4, members(site.backends...), cfg)
		site.compare(t, "BodyTimeout", site.throughNetHTTP(t, afterHead, 4, 0), 4, members(site.backends[0]), config{BodyTimeout: timeout})
	})
}

// net/http can itself fail in a burst, so it sends these one at a time.
func TestParityOfBurstsOnFewStreams(t *testing.T) {
	t.Parallel()
	scripts := scriptsFor(*paritySeed, 40, scriptNormal)
	parityEachProtocol(t, 2, func(t *testing.T, site *paritySite) {
		want := site.throughNetHTTP(t, scripts, 1, 0)
		site.compare(t, "one backend", want, len(scripts), members(site.backends[0]), config{})
		site.compare(t, "hedges, retries and a queue", want, len(scripts), members(site.backends...), parityHedging(8))
	})
}

// parityHedging hedges and retries as often as it can.
func parityHedging(maxInFlight int) config {
	unconditionalWrite := func(r *http.Request) bool {
		return putsRepeat(r) && r.Header["If-Match"] == nil && r.Header["If-None-Match"] == nil && r.Header["If-Unmodified-Since"] == nil
	}
	return config{Repeatable: unconditionalWrite, Group: groupConfig{MaxInFlight: maxInFlight, Hedge: upstream.Hedge{Ratio: 1, Delay: time.Millisecond}}}
}

// A parityWay is a way to send a request.
type parityWay int

const (
	parityNetHTTP parityWay = iota // a plain http.Transport
	parityOwn                      // rota, on its own connections
	parityBase                     // rota, with an http.Transport as Config.Base
)

// A paritySite is three scripted backends that speak one protocol.
type paritySite struct {
	stage    scriptStage
	backends []*backend
	http2    bool
	streams  int            // the limit for each connection; 0 is the default
	roots    *x509.CertPool // nil without TLS
}

// parityEachProtocol leaves out HTTP/1 if there is a limit on streams.
func parityEachProtocol(t *testing.T, streams int, test func(*testing.T, *paritySite)) {
	for _, p := range []struct {
		name, scheme string
		http2        bool
	}{{"HTTP1", "http", false}, {"HTTP1 with TLS", "https", false}, {"h2c", "h2c", true}, {"HTTP2 with TLS", "https", true}} {
		if streams > 0 && !p.http2 {
			continue
		}
		t.Run(p.name, func(t *testing.T) {
			site := &paritySite{http2: p.http2, streams: streams}
			for i := range 3 {
				b := unstarted(t, p.scheme, site.stage.handler(i))
				b.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: streams}
				if p.scheme == "https" {
					b.EnableHTTP2 = p.http2
					b.StartTLS()
					site.roots = x509.NewCertPool()
					site.roots.AddCert(b.Certificate()) // all have the same
				} else {
					b.Config.Protocols = site.protocols()
					b.Start()
				}
				site.backends = append(site.backends, b)
			}
			test(t, site)
		})
	}
}

func (s *paritySite) protocols() *http.Protocols {
	p := new(http.Protocols)
	p.SetHTTP1(!s.http2)
	p.SetHTTP2(s.http2 && s.roots != nil)
	p.SetUnencryptedHTTP2(s.http2 && s.roots == nil)
	return p
}

func (s *paritySite) netHTTP(t *testing.T) *http.Transport {
	transport := &http.Transport{
		Protocols: s.protocols(), TLSClientConfig: &tls.Config{RootCAs: s.roots},
		DisableCompression: true, ExpectContinueTimeout: time.Second, MaxIdleConnsPerHost: 16,
	}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// throughNetHTTP returns the runs that rota's are compared with. It checks them too,
// which shows that each script does what its plot says.
func (s *paritySite) throughNetHTTP(t *testing.T, scripts []*script, atOnce int, responseTimeout time.Duration) []*scriptRun {
	transport := s.netHTTP(t)
	transport.ResponseHeaderTimeout = responseTimeout
	runs := s.play(scripts, atOnce, transport, parityNetHTTP)
	for _, run := range runs {
		s.check(t, run, parityNetHTTP, (*parityChecker).followsPlot)
	}
	return runs
}

// compare sends the scripts of want through rota, in each way that it can send.
func (s *paritySite) compare(t *testing.T, name string, want []*scriptRun, atOnce int, list []member, cfg config) {
	var scripts []*script
	for _, run := range want {
		scripts = append(scripts, run.script)
	}
	send := func(t *testing.T, way parityWay, cfg config) {
		t.Logf("-parity.seed=%d", *paritySeed)
		rig := newRig(t, list, cfg) // which checks that no lease stays in flight
		for i, run := range s.play(scripts, atOnce, rig.Transport, way) {
			s.check(t, run, way, func(c *parityChecker) {
				c.followsPlot()
				c.keepsPromises()
				c.matches(want[i])
			})
		}
	}
	t.Run(name, func(t *testing.T) {
		own := cfg
		own.TLS = &tls.Config{RootCAs: s.roots}
		send(t, parityOwn, own)
	})
	if s.streams > 0 {
		return // with a Base, the streams are in net/http's hands
	}
	t.Run(name+" with Base", func(t *testing.T) {
		cfg.Base = s.netHTTP(t)
		send(t, parityBase, cfg)
	})
}

// play returns when both sides of every run have finished, or have had their time.
func (s *paritySite) play(scripts []*script, atOnce int, through http.RoundTripper, way parityWay) (runs []*scriptRun) {
	isRota := way != parityNetHTTP
	var clients errgroup.Group
	clients.SetLimit(atOnce)
	for _, from := range scripts {
		run := s.stage.newRun(from)
		run.noBodyTimeout, runs = !isRota, append(runs, run)
		clients.Go(func() error {
			// After an error, net/http's HTTP/2 may still be reading the headers.
			run.play(through, s.backends[0].URL, isRota)
			return nil
		})
	}
	_ = clients.Wait()
	deadline := time.Now().Add(scriptPatience)
	for _, run := range runs {
		for run.busy.Load() > 0 {
			if time.Now().After(deadline) {
				run.givenUp.fire()
				break
			}
			time.Sleep(time.Millisecond)
		}
	}
	return runs
}

// The kinds of error that a client can tell apart.
const (
	parityNoError     = "none"
	parityCanceled    = "canceled"
	parityTimeout     = "timeout"
	paritySourceError = "the body's own error"
	parityOtherError  = "other"
)

// The best that any backend received of a request.
const (
	parityNothing = "nothing"
	parityCutOff  = "cut off"
	parityWhole   = "whole"
)

// A parityChecker collects what is wrong with a run. It holds the run's lock.
type parityChecker struct {
	run      *scriptRun
	way      parityWay
	http2    bool
	problems string
}

func (s *paritySite) check(t *testing.T, run *scriptRun, way parityWay, check func(*parityChecker)) {
	t.Helper()
	run.mu.Lock()
	defer run.mu.Unlock()
	c := &parityChecker{run: run, way: way, http2: s.http2}
	if check(c); c.problems != "" {
		t.Errorf("-parity.seed=%d, exchange %v\nthe client's error: %v%s", *paritySeed, run.script, run.err, c.problems)
	}
}

// Errorf implements [assert.TestingT].
func (c *parityChecker) Errorf(format string, args ...any) {
	c.problems += "\n* " + fmt.Sprintf(format, args...)
}

func (c *parityChecker) errorKind() string {
	switch err := c.run.err; {
	case err == nil:
		return parityNoError
	case errors.Is(err, c.run.sourceError):
		return paritySourceError
	case os.IsTimeout(err):
		return parityTimeout
	case errors.Is(err, context.Canceled):
		return parityCanceled
	default:
		return parityOtherError
	}
}

func (c *parityChecker) wholeCopies() (n int) {
	for _, got := range c.run.copies {
		if got.Whole {
			n++
		}
	}
	return n
}

func (c *parityChecker) arrival() string {
	switch {
	case c.wholeCopies() > 0:
		return parityWhole
	case len(c.run.copies) > 0:
		return parityCutOff
	default:
		return parityNothing
	}
}

// rightResults returns the kinds of error and of arrival that are right for the
// script. Where there are several, net/http's own result is a matter of chance.
func (c *parityChecker) rightResults() (errorKinds, arrivals []string) {
	s, stop := c.run.script, parityCanceled
	if s.Deadline {
		stop = parityTimeout
	}
	switch s.Plot {
	case scriptSourceFails:
		return []string{paritySourceError}, []string{parityCutOff}
	case scriptSourceFailsLate: // the client may first see that the connection is closed
		return []string{paritySourceError, parityOtherError}, []string{parityCutOff}
	case scriptEarlyAnswer:
		// Once the response has ended, net/http gives the upload 50 ms over HTTP/1, and no time over HTTP/2.
		if !c.http2 && c.way != parityOwn || s.Unread && c.way == parityNetHTTP {
			return []string{parityNoError}, []string{parityWhole, parityCutOff}
		}
	case scriptTooLarge:
		return []string{parityNoError}, []string{parityCutOff}
	case scriptBreakInUpload:
		return []string{parityOtherError}, []string{parityCutOff}
	case scriptBreakBeforeResponse, scriptBreakInResponse:
		return []string{parityOtherError}, []string{parityWhole}
	case scriptStopAtStart:
		return []string{stop}, []string{parityNothing}
	case scriptStopInHeaders:
		return []string{stop}, []string{parityNothing, parityCutOff, parityWhole}
	case scriptStopInUpload:
		return []string{stop}, []string{parityCutOff, parityWhole}
	case scriptStopBeforeResponse, scriptStopInResponse:
		return []string{stop}, []string{parityWhole}
	case scriptResponseTimeout:
		return []string{parityTimeout}, []string{parityNothing, parityCutOff, parityWhole}
	case scriptBodyTimeout:
		return []string{parityTimeout}, []string{parityWhole}
	}
	return []string{parityNoError}, []string{parityWhole}
}

// followsPlot checks what the script alone decides.
func (c *parityChecker) followsPlot() {
	r := c.run
	select {
	case <-r.givenUp.done:
		c.Errorf("the client or a backend was left waiting, or a body was never closed")
	default:
	}
	errorKinds, arrivals := c.rightResults()
	if kind := c.errorKind(); !slices.Contains(errorKinds, kind) {
		c.Errorf("the kind of error is %q, want one of %q", kind, errorKinds)
	}
	if arrival := c.arrival(); !slices.Contains(arrivals, arrival) {
		c.Errorf("the request's arrival is %q, want one of %q", arrival, arrivals)
	}
	for _, got := range r.copies {
		if got.Whole && got.Body.Size != len(r.upload) {
			c.Errorf("a body of %d bytes ended cleanly after %d", len(r.upload), got.Body.Size)
		} else if got.Body != scriptBytesOf(r.upload[:min(got.Body.Size, len(r.upload))]) {
			c.Errorf("a backend received %d bytes that are not the start of the body", got.Body.Size)
		}
	}
	if body := r.reply.Body; body != scriptBytesOf(r.download[:min(body.Size, len(r.download))]) {
		c.Errorf("the client received %d bytes that are not the start of the response", body.Size)
	}
}

// keepsPromises checks what rota promises, and net/http does not always do.
func (c *parityChecker) keepsPromises() {
	for _, misuse := range slices.Compact(c.run.misuse) {
		c.Errorf("the request was misused: %s", misuse)
	}
	if n := c.wholeCopies(); n > 1 && c.run.onlyOnce() && !c.baseMayResend() {
		c.Errorf("a request that must not be repeated arrived whole %d times", n)
	}
}

// baseMayResend reports whether net/http, as the Base, may itself send a write again. It
// does so when a used HTTP/1 connection breaks, for one with an Idempotency-Key and no body.
func (c *parityChecker) baseMayResend() bool {
	r := c.run
	return c.way == parityBase && !c.http2 && r.is(scriptBreakBeforeResponse) &&
		r.Request.Header["Idempotency-Key"] != nil && (!r.HasBody || r.mayLoseEmptyBody())
}

// matches compares the client's reply, and each copy of the request, with net/http's.
func (c *parityChecker) matches(want *scriptRun) {
	want.mu.Lock()
	defer want.mu.Unlock()
	assert.Equal(c, want.reply, c.run.reply, "the client's reply")
	for _, wanted := range want.copies {
		for _, got := range c.run.copies {
			if c.run.mayLoseEmptyBody() && got.Head.Length != wanted.Head.Length {
				got.Head.Length, got.Trailer = wanted.Head.Length, wanted.Trailer
			}
			assert.Equal(c, wanted.Head, got.Head, "the request's head")
			if got.Whole && wanted.Whole {
				assert.Equal(c, wanted.Trailer, got.Trailer, "the request's trailer")
			}
		}
	}
}
