package convert

import (
	"context"
	"fmt"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/convert/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/internal/source/hashcache"
	"github.com/flightsrv/flightsrv/protocol"
)

// input is the files of one conversion: found here or in a bucket, or delivered by a client.
type input struct {
	draft    *cache.Draft
	request  int64
	sources  []string // absolute paths, URLs and globs
	host     string
	rules    *reading.Rules
	uploaded bool
	awaited  bool // the client has not sent the files' bytes
	queried  bool // the one file is the result of a query

	// These have an element for each file.
	files   []discover.File
	digests []string
	hashed  []hashcache.File // zero unless others can write to the file
	surveys []*source.Survey // nil until known

	classes []string  // of the class folders, in all splits
	objects *objects  // nil if no file is in a bucket
	alias   cache.Key // if not empty, another key that stands for the same bytes
}

func (in *input) setFiles(all []discover.File) {
	in.files, in.digests = all, make([]string, len(all))
	in.hashed, in.surveys = make([]hashcache.File, len(all)), make([]*source.Survey, len(all))
}

func (in *input) size() (total int64) {
	for _, f := range in.files {
		total += f.Size
	}
	return total
}

// identity says what a file holds, wherever it lies.
func (in *input) identity(i int) string {
	identity := source.Reader(in.files[i].Format) + " " + in.digests[i]
	if in.files[i].IsMetadata { // it is surveyed in another way
		identity += " metadata"
	}
	return identity
}

func (in *input) key(o Options) cache.Key {
	identities := source.Placings(in.files)
	for i, placing := range identities {
		identities[i] = fmt.Sprintf("%s %q", in.identity(i), placing)
	}
	return o.key(append(identities, fmt.Sprintf("%q", in.classes))...)
}

// fetch returns where a file's bytes are, until release.
func (in *input) fetch(ctx context.Context, i int) (path string, release func(), _ error) {
	if local := in.files[i].Local; local != "" {
		return local, func() {}, nil
	}
	return in.objects.fetch(ctx, i, nil)
}

// confirm fails if a file no longer has its digest. An object is checked at each download instead.
func (in *input) confirm(ctx context.Context, i int) error { return in.hashed[i].Confirm(ctx) }

func (in *input) origin(o Options) protocol.Origin {
	origin := o.origin()
	origin.Host, origin.Sources, origin.Uploaded = in.host, in.sources, in.uploaded
	if !in.queried {
		origin.Files, origin.Bytes = len(in.files), in.size()
	}
	return origin
}
