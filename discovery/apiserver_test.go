//go:build unix

package discovery_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/discovery"
	"github.com/rota/rota/internal/testrig/testserver"
)

func TestOnARealAPIServer(t *testing.T) {
	t.Parallel()
	server, client := testserver.Kubernetes(t)
	send := func(method, version, resource, body string) []byte {
		prefix := map[bool]string{true: "/api/", false: "/apis/"}[version == "v1"]
		request, err := http.NewRequest(method, server.URL+prefix+version+"/namespaces/default/"+resource+"?fieldValidation=Strict", strings.NewReader(body))
		require.NoError(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + testserver.AdminToken}, "Content-Type": {"application/yaml"}}
		response, err := client.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		require.Less(t, response.StatusCode, 300, "%s", text)
		return text
	}
	const slices = "discovery.k8s.io/v1"
	cfg := discovery.KubernetesConfig{Namespace: "default", Service: "api", Server: server.URL, Client: client, TokenFile: filepath.Join(t.TempDir(), "token")}

	// Every manifest in the repository must be accepted. One of them makes the account.
	var objects int
	for _, pattern := range []string{"../examples/*/*.yml", "../fleet/examples/*/*.yml"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			for object := range strings.SplitSeq(string(text), "\n---\n") {
				if head := regexp.MustCompile(`(?m)^apiVersion: (.*)\nkind: (.*)$`).FindStringSubmatch(object); head != nil {
					send("POST", head[1], strings.ToLower(head[2])+"s", object)
					objects++
				}
			}
		}
	}
	require.GreaterOrEqual(t, objects, 5)
	send("POST", "v1", "serviceaccounts", `{"metadata":{"name":"nobody"}}`)
	useAccount := func(name string) {
		var granted struct{ Status struct{ Token string } }
		require.NoError(t, json.Unmarshal(send("POST", "v1", "serviceaccounts/"+name+"/token", `{"spec":{}}`), &granted))
		require.NoError(t, os.WriteFile(cfg.TokenFile, []byte(granted.Status.Token), 0o600))
	}

	useAccount("nobody")
	_, err := follow(t, cfg)
	require.ErrorContains(t, err, "needs a Role")
	useAccount("rota")
	eventually(t, func() bool { // the Role takes a moment to apply
		_, err = follow(t, cfg)
		return strings.Contains(err.Error(), "it has no EndpointSlice")
	})

	send("POST", slices, "endpointslices", slice("a", "IPv4", web, pod("10.0.0.1", `"zone":"-z"`)))
	var members func() string
	eventually(t, func() bool { members, err = follow(t, cfg); return err == nil })
	assert.Equal(t, "http://10.0.0.1:80-z", members())
	send("POST", slices, "endpointslices", slice("b", "IPv4", web, pod("10.0.0.2", terminating)))
	eventually(t, func() bool { return members() == "http://10.0.0.1:80-z http://10.0.0.2:80!" })

	send("POST", slices, "endpointslices", slice("c", "IPv4", web, pod("10.0.0.3", named("db-0", "1"))))
	eventually(t, func() bool { return strings.HasSuffix(members(), "http://10.0.0.3:80") })
	cfg.IDByPodName = true
	byName, err := follow(t, cfg)
	require.NoError(t, err)
	send("PUT", slices, "endpointslices/c", slice("c", "IPv4", web, pod("10.0.0.3", named("db-0", "1"), notReady)))
	eventually(t, func() bool { return strings.HasPrefix(byName(), "default/db-0! ") })
	send("DELETE", slices, "endpointslices/c", "")
	eventually(t, func() bool { return members() == "http://10.0.0.1:80-z http://10.0.0.2:80!" })

	server.Kill()
	server.Start()
	assert.Equal(t, "http://10.0.0.1:80-z http://10.0.0.2:80!", members())
	send("DELETE", slices, "endpointslices/a", "")
	send("PUT", slices, "endpointslices/b", slice("b", "IPv4", ""))
	eventually(t, func() bool { return members() == "" })
}
