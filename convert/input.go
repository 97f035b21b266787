package convert

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/convert/internal/units"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/archive"
	"github.com/flightsrv/flightsrv/internal/source/hashcache"
	"github.com/flightsrv/flightsrv/internal/source/named"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// input is the files of one conversion: local, remote, or delivered by a client.
type input struct {
	source.Listing
	draft       *cache.Draft
	request     int64    // its number in the nameOrder
	sources     []string // absolute paths, URLs and globs, as the dataset records them: without secrets, and with a commit of the Hub
	owners      []string // the sources as a name records them, without signatures and revisions; nil if none was looked up
	patterns    []string // the sources as the files' paths begin with them, and with a web URL's braces expanded
	archives    *archive.Set
	schemes     storage.Registry
	host        string
	rules       *reading.Rules
	uploaded    bool
	notReceived bool // the client has not sent the files' bytes
	queried     bool // the one file is the result of a query

	// These have an element for each file.
	hashed  []hashcache.File // a remote or staged file has only its Digest
	surveys []*format.Survey // nil until known

	downloads *downloads // nil if no file is remote
	alias     cache.Key  // if not empty, a second key for the dataset, which needs no digests
}

func (in *input) setFiles(found source.Listing) {
	source.MarkSiblings(found.Files)
	n := len(found.Files)
	in.Listing, in.hashed, in.surveys = found, make([]hashcache.File, n), make([]*format.Survey, n)
}

func (in *input) size() (total int64) {
	for _, f := range in.Files {
		total += max(f.Size, 0) // a remote file's may not be known yet
	}
	return total
}

// identity returns a file's digest and the version of its reader, for a key.
func (in *input) identity(i int) string {
	identity := format.Version(in.Files[i].Format) + " " + in.hashed[i].Digest.String()
	if in.Files[i].IsMetadata { // it is surveyed in another way
		identity += " metadata"
	} else if in.Files[i].Named || in.Files[i].Folders() != nil {
		identity += " linked"
	}
	if f := in.Files[i]; f.HasSiblings && f.Format.Name == source.JSON {
		identity += " among others"
	}
	return identity
}

func (in *input) key(o Options) cache.Key {
	return o.keyOfAll(func(yield func(string) bool) {
		for i, fromPath := range units.PathKeys(in.Files) {
			if !yield(fmt.Sprintf("%s %q", in.identity(i), fromPath)) {
				return
			}
		}
		if yield(fmt.Sprintf("%q", in.Classes)) {
			slices.Values(in.linkKeys(o))(yield)
		}
	})
}

// listingKey is a key that needs no hashes. It has the versions of all readers, since only a file's bytes decide its format.
func (in *input) listingKey(o Options, readers format.Registry) cache.Key {
	return o.keyOfAll(func(yield func(string) bool) {
		more := yield(readers.Versions()) && yield(fmt.Sprintf("%q", in.Classes))
		for i := 0; more && i < len(in.Files); i++ {
			f := &in.Files[i]
			more = yield(cmp.Or(remoteFingerprint(*f), fmt.Sprintf("listed %d %d %s", f.Size, f.Modified, f.Path))) && yield(fmt.Sprintf("%q %q", f.Folder(), f.Placement()))
		}
		if more {
			slices.Values(in.linkKeys(o))(yield)
		}
	})
}

// linkKeys returns what else the rows depend on, if they name files. An exclusion can leave out a row whose file is not listed.
func (in *input) linkKeys(o Options) []string {
	if named.Folders(in.Files) == nil {
		return nil
	}
	return append(named.Keys(in.Files), fmt.Sprintf("%q", o.Exclude))
}

// fetch returns a local path of a file, which is valid until release.
func (in *input) fetch(ctx context.Context, i int) (path string, release func(), _ error) {
	if local := in.Files[i].Local(); local != "" {
		return local, func() {}, nil
	}
	return in.downloads.fetch(ctx, i, nil)
}

// checkUnchanged fails if a file no longer has its digest. A remote file is checked at each download instead.
func (in *input) checkUnchanged(ctx context.Context, i int) error {
	return in.hashed[i].Confirm(ctx, in.Files[i].Path)
}

func (in *input) origin(o Options) protocol.Origin {
	origin := o.origin()
	origin.Host, origin.Sources, origin.Uploaded = in.host, in.sources, in.uploaded
	if !in.queried {
		origin.Files, origin.Bytes = len(in.Files), in.size()
	}
	return origin
}
