package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/rotahttp"
	"github.com/rota/rota/snowflake"
	"github.com/rota/rota/upstream"
)

func setAddress(address *string) func(string) error {
	return func(text string) error {
		if _, err := strconv.ParseUint(text, 10, 16); err == nil {
			text = "127.0.0.1:" + text
		}
		if _, _, err := net.SplitHostPort(text); err != nil {
			return errors.New("must be host:port, or a port")
		}
		*address = text
		return nil
	}
}

func policyNames() string {
	var names []string
	for _, policy := range upstream.Policies() {
		names = append(names, string(policy))
	}
	return strings.Join(names, ", ")
}

func setPolicy(policy *upstream.Policy) func(string) error {
	return func(name string) error {
		if *policy = upstream.Policy(strings.ToLower(name)); !slices.Contains(upstream.Policies(), *policy) {
			return errors.New("must be one of " + policyNames())
		}
		return nil
	}
}

func setKey(cfg *rotahttp.Config) func(string) error {
	return func(text string) error {
		kind, name, _ := strings.Cut(text, ":")
		switch kind, name = strings.ToLower(kind), strings.TrimSpace(name); {
		case kind == "header" && name != "":
			cfg.Key = rotahttp.HeaderKey(name)
		case kind == "cookie" && name != "":
			cfg.Key = rotahttp.CookieKey(name)
		case kind == "query" && name != "":
			cfg.Key = rotahttp.QueryKey(name)
		case kind == "path" && name == "":
			cfg.Key = rotahttp.PathKey
		case kind == "client" && name == "":
			cfg.Key = rotahttp.ClientKey
		default:
			return errors.New("must be header:NAME, cookie:NAME, query:NAME, path or client")
		}
		return nil
	}
}

func addPrefixes(prefixes *[]netip.Prefix) func(string) error {
	return func(list string) error {
		for _, text := range items(list) {
			prefix, err := netip.ParsePrefix(text)
			if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
				prefix, err = addr.Prefix(addr.BitLen())
			}
			if err != nil {
				return fmt.Errorf("%q must be an IP address or a range such as 10.0.0.0/8", text)
			}
			*prefixes = append(*prefixes, prefix)
		}
		return nil
	}
}

// durationFlag defines a flag for a duration above zero.
func durationFlag(flags *flag.FlagSet, d *time.Duration, name string, usual time.Duration, purpose string) {
	*d = usual
	switch {
	case usual != 0:
		purpose += fmt.Sprintf(" (default %v)", usual)
	case !strings.Contains(purpose, "(default"):
		purpose += " (default off)"
	}
	flags.Func(name, "`time` "+purpose, func(text string) (err error) {
		if *d, err = time.ParseDuration(text); err != nil || *d <= 0 {
			return errors.New("must be a time above zero, such as 500ms or 30s")
		}
		return nil
	})
}

// countFlag defines a flag for a whole number above zero.
func countFlag(flags *flag.FlagSet, n *int, name, purpose string) {
	flags.Func(name, "`number` of "+purpose, func(text string) (err error) {
		if *n, err = strconv.Atoi(text); err != nil || *n <= 0 {
			return errors.New("must be a whole number above zero")
		}
		return nil
	})
}

// idFlags choose where IDs come from.
type idFlags struct {
	flags *flag.FlagSet
	cfg   snowflake.Config
	store string
}

func addIDFlags(flags *flag.FlagSet) *idFlags {
	f := &idFlags{flags: flags}
	flags.IntVar(&f.cfg.Worker, "worker", 0, "worker `number` in the IDs")
	flags.IntVar(&f.cfg.Datacenter, "datacenter", 0, "datacenter `number` in the IDs")
	flags.StringVar(&f.store, "id-store", "", "`directory` that assigns workers, so that no restart or other process on this host repeats an ID")
	return f
}

func (f *idFlags) given() bool { return given(f.flags, "worker", "datacenter", "id-store") }

func (f *idFlags) open(ctx context.Context) (*snowflake.Generator, error) {
	if !given(f.flags, "id-store") {
		return snowflake.New(f.cfg)
	}
	store, err := snowflake.NewFileStore(f.store)
	if err != nil {
		return nil, err
	}
	f.cfg.PinWorker = given(f.flags, "worker")
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second) // a crashed owner's grant ends sooner
	defer cancel()
	return snowflake.Open(ctx, store, f.cfg)
}

// given reports whether any of the named flags is on the command line.
func given(flags *flag.FlagSet, names ...string) (found bool) {
	flags.Visit(func(f *flag.Flag) { found = found || slices.Contains(names, f.Name) })
	return found
}
