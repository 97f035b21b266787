package flight

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
	"github.com/flightsrv/flightsrv/internal/wire/dial"
	"github.com/flightsrv/flightsrv/protocol"
)

// Config sets up a Server. Only Cache is required.
type Config struct {
	Cache       *cache.Cache
	Memory      int64               // in bytes: half for streams, and the rest for conversions; by default a quarter of the RAM
	SourceRoots convert.Roots       // where the warm action may read; by default nowhere
	Connections convert.Connections // the databases that it may query
	Log         *slog.Logger        // by default there is no log

	MaxSize int64          // if not 0, the least recently used datasets are evicted while the parts take more bytes
	Grace   *time.Duration // how long a stream protects its dataset after its end; cache.DefaultGrace if nil

	// OutageWait is how long a job, an upload or a stock client's stream waits for a store that fails, or for room
	// on the disk of copies. It is 30 minutes if nil.
	OutageWait *time.Duration

	TLS        *tls.Config // if not nil, for Flight and for HTTP
	TokensFile string      // if not empty, the path of the tokens that callers must show

	// AllowLocalUsers admits every user of this machine. Otherwise a server that asks for neither tokens
	// nor certificates admits only its own user and root, on loopback and on a Unix socket.
	AllowLocalUsers bool

	Limits   Limits
	Replicas []string // the URIs of all the cache's servers, this one too, as clients reach them

	// SpellSetting words a setting in a remedy, as "max_streams" becomes --max-streams. By default it is the quoted name.
	SpellSetting protocol.Spelling
}

// admitsOwnUserOnly reports whether the local user is all that identifies a caller.
func (c Config) admitsOwnUserOnly() bool {
	return !c.AllowLocalUsers && c.TokensFile == "" && (c.TLS == nil || c.TLS.ClientAuth != tls.RequireAndVerifyClientCert)
}

// withDefaults checks a Config, and fills in its defaults.
func (c Config) withDefaults() (_ Config, err error) {
	l := c.Limits
	if c.Cache == nil {
		return c, errors.New("the server has no Cache; give it one from cache.Open")
	} else if min(c.Memory, c.MaxSize, l.RequestBytes, l.BatchBytes, l.UploadBytes, int64(l.Streams), int64(l.Uploads)) < 0 {
		return c, errors.New("a size or a limit of the server is negative; leave it 0 for the default")
	}
	c.Memory, c.Limits = cmp.Or(c.Memory, machine.RAM()/4), l.withDefaults()
	c.Grace, c.Log = cmp.Or(c.Grace, new(cache.DefaultGrace)), cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	c.OutageWait = cmp.Or(c.OutageWait, new(outage.DefaultWait))
	if c.Replicas, err = dial.Replicas(c.Replicas, c.TLS != nil); err != nil {
		return c, fmt.Errorf("a replica: %w", err)
	}
	return c, nil
}
