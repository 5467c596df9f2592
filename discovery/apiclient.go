package discovery

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/base/redact"
)

// serviceAccount is where Kubernetes puts a pod's credentials.
const serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// An apiClient asks a Kubernetes API server for one Service's EndpointSlices.
type apiClient struct {
	cfg   KubernetesConfig // with the defaults filled in
	close func()
}

// newAPIClient returns a client even with an error, for its cfg.
func newAPIClient(cfg KubernetesConfig) (*apiClient, error) {
	c := &apiClient{cfg: cfg, close: func() {}}
	if cfg.Server == "" {
		if err := c.useOwnCluster(); err != nil {
			return c, err
		}
	}
	c.cfg.Client = cmp.Or(c.cfg.Client, http.DefaultClient)
	switch {
	case !dnsLabel.MatchString(c.cfg.Namespace) || !dnsLabel.MatchString(cfg.Service):
		return c, errors.New("the namespace and the name must each be lower-case letters, digits and hyphens")
	case !slices.Contains([]string{"", "http", "https", "h2c"}, cfg.Scheme):
		return c, fmt.Errorf("the scheme is %.40q, must be http, https or h2c", cfg.Scheme)
	}
	return c, nil
}

func (c *apiClient) useOwnCluster() error {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return errors.New("this is not a pod, since KUBERNETES_SERVICE_HOST or _PORT is not set; give the API server's URL")
	}
	ca, err := os.ReadFile(serviceAccount + "ca.crt")
	if err != nil {
		return fmt.Errorf("the pod has no service account: %w", err)
	}
	if c.cfg.Namespace == "" {
		own, err := os.ReadFile(serviceAccount + "namespace")
		if err != nil {
			return err
		}
		c.cfg.Namespace = strings.TrimSpace(string(own))
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	const timeout = 10 * time.Second
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: timeout}).DialContext, TLSHandshakeTimeout: timeout, TLSClientConfig: &tls.Config{RootCAs: roots},
	}
	c.cfg.Server, c.cfg.TokenFile = "https://"+net.JoinHostPort(host, port), serviceAccount+"token"
	c.cfg.Client, c.close = &http.Client{Transport: transport}, transport.CloseIdleConnections
	c.cfg.PreferIPv6 = c.cfg.PreferIPv6 || strings.Contains(host, ":")
	return nil
}

func (c *apiClient) getSlices(ctx context.Context, query url.Values) (io.ReadCloser, error) {
	query.Set("labelSelector", "kubernetes.io/service-name="+c.cfg.Service)
	target := strings.TrimSuffix(c.cfg.Server, "/") + "/apis/discovery.k8s.io/v1/namespaces/" + c.cfg.Namespace + "/endpointslices?" + query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	if c.cfg.TokenFile != "" {
		token, err := os.ReadFile(c.cfg.TokenFile) // the kubelet replaces it before it expires
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	response, err := c.cfg.Client.Do(request)
	if err != nil {
		// Without the URL, whose query changes, the same failure is logged only once.
		return nil, fmt.Errorf("asking the API server: %w", cmp.Or(errors.Unwrap(err), err))
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	status := new(apiStatus)
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(status) // the code is enough without it
	status.Code = response.StatusCode
	if wait, ok := parseRetryAfter(response.Header.Get("Retry-After")); ok {
		status.Details.RetryAfterSeconds = wait.Seconds()
	}
	return nil, status
}

// apiStatus is an error from the API server.
type apiStatus struct {
	Code    int
	Message string
	Details struct{ RetryAfterSeconds float64 }
}

// parseRetryAfter reads whole seconds or a date (RFC 9110, section 10.2.3).
func parseRetryAfter(text string) (time.Duration, bool) {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	at, err := http.ParseTime(text)
	return time.Until(at), err == nil
}

// longestRetryAfter keeps one wrong header from stopping discovery for hours.
const longestRetryAfter = 5 * time.Minute

// retryAfter returns how long a busy server wants to be left alone, and 0 for any other error.
func (s *apiStatus) retryAfter() time.Duration {
	seconds := s.Details.RetryAfterSeconds
	if s.Code == http.StatusTooManyRequests || s.Code >= 500 && seconds > 0 {
		return time.Duration(min(max(seconds, 1), longestRetryAfter.Seconds()) * float64(time.Second))
	}
	return 0
}

func (s *apiStatus) Error() string {
	text := fmt.Sprintf("the API server said %d %s: %.400s", s.Code, http.StatusText(s.Code), redact.Text(s.Message))
	if s.Code == http.StatusForbidden {
		text += "; the account needs a Role with the permissions list and watch on endpointslices in discovery.k8s.io"
	}
	return text
}
