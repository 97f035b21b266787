package convert

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	jsonformat "github.com/flightsrv/flightsrv/convert/internal/format/json"
	"github.com/flightsrv/flightsrv/convert/internal/format/sql/database"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/dburl"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/internal/source/hashcache"
	"github.com/flightsrv/flightsrv/internal/ui/progress"
	"github.com/flightsrv/flightsrv/protocol"
)

// query dumps the result of a query as JSON Lines, and converts that. Only location may hold a password.
func (c *Converter) query(ctx context.Context, in *input, name, location string, o Options) (none protocol.Description, _ error) {
	if len(o.Files) > 0 {
		return none, source.Errorf(name, "%s does not apply to a database; write its rows to a CSV or Parquet file, and convert that", fault.Option("files"))
	}
	if err := discover.CheckUnversioned(name, o.Reading); err != nil {
		return none, err
	}
	in.sources[0], in.queried = dburl.Redact(in.sources[0]), true
	in.setFiles(source.Listing{Files: []source.File{{Path: name, Format: new(jsonformat.Reader().Format)}}})
	if o.QueryVersion != "" {
		identity, err := database.Identity(location, in.host)
		if err != nil {
			return none, source.Error(name, err)
		}
		alias := o.key("query", format.Version(in.Files[0].Format), identity, o.Query, o.QueryVersion)
		if err := o.claim(ctx, alias); err != nil {
			return none, err
		}
		if found, err := in.draft.Lookup(ctx, alias); err != nil {
			return none, err
		} else if found != nil {
			return c.buildAndName(ctx, in, o, found)
		}
		in.alias = alias
	}
	scratch, err := in.draft.Stage()
	if err != nil {
		return none, err
	}
	digest, meter := sha256.New(), progress.Start(o.Progress, protocol.Querying, 0)
	dump := database.NewDump(io.MultiWriter(c.newRoomMeter(c.checkScratch), scratch, digest), func(rows int64) { meter.Add(rows, 0) })
	if dburl.IsPostgres(location) {
		err = dump.Postgres(ctx, location, o.Query)
	} else {
		err = dump.SQLite(ctx, location, o.Query, c.budget, c.checkScratch)
	}
	if errors.Is(err, fault.DiskFull) {
		err = fault.Errorf("%w; if not, give the query a LIMIT", err)
	}
	size, seekErr := scratch.Seek(0, io.SeekCurrent)
	if err = errors.Join(err, seekErr, scratch.Close(), json.NewEncoder(digest).Encode(dump.Fields)); err != nil {
		return none, source.Error(name, err)
	}
	in.Files[0].SetLocal(scratch.Name())
	in.Files[0].Size, in.hashed[0].Digest = size, hashcache.Digest(digest.Sum(nil))
	if err := in.rules.CheckBlobs(dump.Fields); err != nil {
		return none, source.Error(name, err)
	}
	in.rules = in.rules.WithStated(dump.Fields)
	return c.convertHashed(ctx, in, o)
}
