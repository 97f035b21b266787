package convert

import (
	"maps"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/dburl"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
)

// Connections are databases that are known by name, so that callers can query them without
// their passwords. The zero Connections has none.
type Connections struct{ urls map[string]string }

// NewConnections takes entries of the form NAME=postgresql://…. No error quotes a URL.
func NewConnections(entries []string) (Connections, error) {
	c := Connections{make(map[string]string)}
	for _, entry := range entries {
		name, url, _ := strings.Cut(entry, "=")
		if _, ok := dburl.ConnectionName("sql:" + name); !ok || !dburl.IsPostgres(url) {
			return c, fault.Invalid.Errorf("write a connection as NAME=postgresql://USER@HOST/DATABASE, where NAME has only letters, digits and _.-")
		} else if _, err := dburl.ForDriver(url); err != nil {
			return c, fault.Invalid.Errorf("connection %q: %w", name, err)
		} else if c.urls[name] != "" {
			return c, fault.Invalid.Errorf("two connections have the name %q; give each its own", name)
		}
		c.urls[name] = url
	}
	return c, nil
}

// database returns the URL that a source stands for, if that may be queried.
func (o Options) database(location string) (string, error) {
	name, isNamed := dburl.ConnectionName(location)
	if !isNamed {
		return location, o.Roots.allow(location)
	} else if url := o.Connections.urls[name]; url != "" {
		return url, nil
	}
	remedy := fault.Textf("give the converting process %s", fault.Setting("connection", name+"=URL"))
	if known := slices.Sorted(maps.Keys(o.Connections.urls)); len(known) > 0 {
		remedy = fault.Textf("%s", suggest.Among(name, "connections", known))
	}
	return "", fault.NotFound.Errorf("there is no connection named %q; %s", name, remedy)
}
