package discovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/pause"
	"github.com/rota/rota/upstream"
)

// KubernetesConfig names a Service, and says how to reach the API server.
type KubernetesConfig struct {
	Namespace, Service string // in a pod, Namespace may be "" for the pod's own
	Port               string // the Service port's name; "" if it has only one

	Server    string       // the API server's URL; "" is the pod's own cluster and credentials
	Client    *http.Client // for Server; nil means http.DefaultClient
	TokenFile string       // for Server: a bearer token, read again for each request

	// Scheme is http, https or h2c. "" follows the port's appProtocol, or else is http.
	Scheme string
	// PreferIPv6 chooses the family for a Service that has both. In a pod whose API
	// server has an IPv6 address, that is the default.
	PreferIPv6 bool
}

// Kubernetes watches a Service's EndpointSlices. It needs the verbs list and watch on
// endpointslices in the API group discovery.k8s.io.
//
// A ready pod is a member, in the zone of its node. A terminating pod drains, unless
// no pod is ready. A Service with no pods gives an empty list.
func Kubernetes(cfg KubernetesConfig) Feed[*url.URL] {
	var existed atomic.Bool
	return func(ctx context.Context, publish func([]upstream.Member[*url.URL]) error) error {
		api, err := newAPIClient(cfg)
		if err == nil {
			defer api.close()
			err = (&sliceWatch{api: api, publish: publish, existed: &existed}).run(ctx)
		}
		return fmt.Errorf("discovery: the Service %s/%s: %w", api.cfg.Namespace, cfg.Service, err)
	}
}

// A sliceWatch keeps a copy of one Service's slices.
type sliceWatch struct {
	api     *apiClient
	publish func([]upstream.Member[*url.URL]) error
	existed *atomic.Bool // the Service has had a slice, so its name is right

	slices  map[string]endpointSlice // by name
	version string                   // to watch from; "" if a new list is needed
}

// run returns only with an error.
func (w *sliceWatch) run(ctx context.Context) error {
	for {
		began := time.Now()
		listed := w.version == ""
		if listed {
			if err := w.list(ctx); err != nil {
				return err
			}
		}
		err := w.watch(ctx, listed)
		if status, ok := errors.AsType[*apiStatus](err); ok && status.Code == http.StatusGone {
			w.version = "" // the server no longer has the changes since then
		} else if err != nil {
			return err
		}
		// A server that ends every watch at once must not be asked in a tight loop.
		if !pause.For(ctx, firstRestart-time.Since(began)) || ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// The API server's own limit on a request is 60 s.
const listTimeout = time.Minute

func (w *sliceWatch) list(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	body, err := w.api.getSlices(ctx, url.Values{})
	if err != nil {
		return err
	}
	defer body.Close()
	var list struct {
		Metadata metadata
		Items    []endpointSlice
	}
	if err := json.NewDecoder(body).Decode(&list); err != nil {
		return fmt.Errorf("reading the list of EndpointSlices: %w", err)
	}
	// A Service with no pods still has one slice.
	if len(list.Items) == 0 && !w.existed.Load() {
		return errors.New("it has no EndpointSlice; check the names of the Service and the namespace, and that the Service has a selector")
	}
	w.existed.Store(true)
	w.slices, w.version = map[string]endpointSlice{}, list.Metadata.ResourceVersion
	for _, slice := range list.Items {
		w.slices[slice.Metadata.Name] = slice
	}
	return nil
}

// watch applies changes until the stream ends, which is no error. A new list is
// published only once its watch is open, so that a missing permission shows at the start.
func (w *sliceWatch) watch(ctx context.Context, newList bool) error {
	// The server ends the watch after 5 to 10 minutes. If it does not, the connection is dead.
	seconds := 300 + rand.IntN(300)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+listTimeout)
	defer cancel()
	body, err := w.api.getSlices(ctx, url.Values{
		"watch": {"true"}, "resourceVersion": {w.version}, "allowWatchBookmarks": {"true"}, "timeoutSeconds": {strconv.Itoa(seconds)},
	})
	if err != nil {
		return err
	}
	defer body.Close()
	if newList {
		if err := w.update(); err != nil {
			return err
		}
	}
	for events := json.NewDecoder(body); ; {
		var event struct {
			Type   string
			Object struct {
				endpointSlice
				apiStatus
			}
		}
		if err := events.Decode(&event); err != nil {
			return unlessStreamEnded(err)
		}
		slice := event.Object.endpointSlice
		switch w.version = slice.Metadata.ResourceVersion; event.Type {
		case "ERROR":
			return &event.Object.apiStatus
		case "ADDED", "MODIFIED":
			w.slices[slice.Metadata.Name] = slice
		case "DELETED":
			delete(w.slices, slice.Metadata.Name)
		default: // a bookmark
			continue
		}
		if err := w.update(); err != nil {
			return err
		}
	}
}

// unlessStreamEnded keeps only an error in the JSON itself. After any other, the next
// watch goes on from the last event, and reports the cause if it is still there.
func unlessStreamEnded(err error) error {
	_, badSyntax := errors.AsType[*json.SyntaxError](err)
	if _, badType := errors.AsType[*json.UnmarshalTypeError](err); badSyntax || badType {
		return fmt.Errorf("reading a change: %w", err)
	}
	return nil
}

func (w *sliceWatch) update() error {
	members, err := membersOf(w.slices, w.api.cfg)
	if err != nil {
		return err
	}
	return w.publish(members)
}
