package convert

import (
	"cmp"
	"context"
	"runtime"
	"sync"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/hashcache"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
	"github.com/flightsrv/flightsrv/internal/ui/progress"
	"github.com/flightsrv/flightsrv/protocol"
)

// unseenFile returns the source's only file, if it is a large table that the cache almost certainly lacks.
// The index does not know what other hosts have put in a shared cache, so there no file is unseen.
func (c *Converter) unseenFile(in *input, o Options) (_ hashcache.File, ok bool) {
	f := in.Files[0]
	if len(in.Files) > 1 || !f.Format.IsTable() || f.IsMetadata || f.Folders() != nil || o.Query != "" || c.cache.IsRemote() || runtime.GOMAXPROCS(0) == 1 {
		return hashcache.File{}, false
	}
	if _, isLocal := machine.Mount(c.cache.Location()); !isLocal {
		return hashcache.File{}, false
	}
	return hashcache.Unseen(c.cache.Index(), f, c.now())
}

// convertUnseen is convertHashed, but hashes the file while it converts it, since one hash can use only one core.
// The parts stay in the draft until the hash is known. If the cache has the dataset after all, they are dropped.
func (c *Converter) convertUnseen(ctx context.Context, in *input, o Options, file hashcache.File) (none protocol.Description, _ error) {
	withDigest := *in // only this copy has the digest until lookedUp is closed
	in.hashed[0], withDigest.hashed = file, []hashcache.File{file}
	var found *cache.Dataset
	var lookupErr error
	lookedUp, surveyed := make(chan struct{}), make(chan []byte, 1)
	writing, stopWriting := context.WithCancel(ctx)
	defer stopWriting()
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() {
		if withDigest.hashed[0], lookupErr = file.WithDigest(ctx, withDigest.Files[0].Path); lookupErr == nil {
			found, lookupErr = withDigest.lookUp(ctx, o)
		}
		if found != nil || lookupErr != nil {
			stopWriting()
		}
		close(lookedUp)
		withDigest.remember(ctx, <-surveyed)
	})

	warnsIfNew := o
	warnsIfNew.Warn = func(message fault.Text) { // a dataset that is found gives no warnings
		if <-lookedUp; found == nil && lookupErr == nil {
			o.warn(message)
		}
	}
	naming, err := c.prepareNaming(ctx, in, o, nil)
	if err == nil {
		err = c.surveyUnseen(writing, in, o)
	}
	surveyed <- encodeSurvey(in.surveys[0])
	var conv *conversion
	var all result
	if err == nil {
		conv, err = c.plan(writing, in, warnsIfNew)
	}
	if err == nil {
		all, err = c.write(writing, in.draft, conv)
	}

	<-lookedUp
	in.hashed = withDigest.hashed
	if found != nil {
		in.draft.DropParts()
		return c.buildAndName(ctx, in, o, found)
	}
	var made outcome
	if err = cmp.Or(lookupErr, in.checkUnchanged(ctx, 0), err); err == nil {
		conv.setKeys(in, o)
		err = conv.units[0].save(ctx, in.draft, all) // a table is one unit
	}
	if err == nil {
		made, err = conv.publishFiles(ctx, in, o, all)
	}
	if err != nil {
		in.draft.DropParts()
		return none, err
	}
	return c.applyNaming(ctx, in.request, made, naming, o)
}

// surveyUnseen is survey without the index, whose keys need the digest.
func (c *Converter) surveyUnseen(ctx context.Context, in *input, o Options) error {
	surveyor := format.NewSurveyor(c.readers, in.rules)
	surveyor.Progress = progress.Start(o.Progress, protocol.Scanning, in.size()).AddBytes
	survey, err := surveyor.Survey(ctx, in.Files[0])
	if err == nil {
		in.surveys[0] = survey
	}
	return err
}

// remember adds what is known of an unseen file to the index.
func (in *input) remember(ctx context.Context, survey []byte) {
	memo := in.draft.Memo()
	defer memo.Flush()
	in.hashed[0].AddTo(memo.Session, in.Files[0].Path)
	if in.hashed[0].Digest.IsKnown() && survey != nil && in.checkUnchanged(ctx, 0) == nil {
		memo.Add(in.surveyKey(0), survey)
	}
}
