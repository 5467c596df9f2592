package rotahttp

import (
	"errors"
	"net/url"

	"github.com/rota/rota/rotahttp/internal/loadreport"
	"github.com/rota/rota/rotahttp/internal/send"
	"github.com/rota/rota/upstream"
)

func refuseGroupConfig(cfg upstream.Config[*url.URL]) (upstream.Config[*url.URL], error) {
	return cfg, errors.New("rotahttp: call Reconfigure on the transport; its group alone would lose the health checks and keys")
}

// Reconfigure replaces all of the settings, while the transport is in use. Backends keep their
// health and their drains, and open requests finish with the timeouts that they began with. Every
// setting can change. After an error, none has.
//
// Connections are kept, unless TLS is another pointer, or DialTimeout, IdleTimeout or MaxConnectionAge
// has changed, or Base is set. Each then closes when it has no request. Functions cannot be compared, so
// another Dial closes no connection, and is used for the next ones.
func (t *Transport) Reconfigure(cfg Config) error {
	loads, err := loadreport.NewReader(cfg.Group.Policy, cfg.LoadMetric, cfg.Logger)
	if err != nil {
		return err
	}
	if cfg, err = cfg.resolve(loads); err != nil {
		return err
	}
	settings := cfg.settings(loads)
	settings.Group = t.group
	loads.SetGroup(t.group)

	t.reconfiguring.Lock()
	defer t.reconfiguring.Unlock()
	via := cfg.connector()
	for _, backend := range t.group.Members() {
		// An update may have listed a backend that no settings can reach. That is not cfg's fault.
		if err := via.Check(backend.Value); err != nil && t.clients.Check(backend.Value) == nil {
			return err
		}
	}
	if err := t.reconfigureGroup(cfg.Group); err != nil {
		return err
	}
	t.apply(cfg, settings)
	return nil
}

// apply sets all but the group's settings. It needs a resolved Config, and cannot fail.
func (c *core) apply(cfg Config, settings send.Settings) {
	c.clients.Configure(cfg.connections())
	c.shared.SetRetryBufferTotal(cfg.RetryBufferTotal)
	c.zone.Store(new(cfg.Group.Zone))
	c.sender.Store(send.New(c.shared, settings))
}
