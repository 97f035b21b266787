package convert

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/hashcache"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// remoteFingerprint identifies the bytes of a remote file or a member. It is empty if the file has no Version.
func remoteFingerprint(f source.File) string {
	if f.Version() == "" {
		return ""
	}
	return fmt.Sprintf("object %d %q %q", f.Size, f.Version(), f.Path)
}

// downloads copies remote files and the members of archives to the disk, since readers need local files. It keeps those that fit in
// a budget, and deletes the others after each use, so a source may be far larger than the disk.
type downloads struct {
	*input
	converter *Converter

	mu     sync.Mutex
	budget int64          // the bytes that may still be kept
	kept   map[int]string // local paths, by the file's index
}

// fetch downloads a file. It sets the file's digest the first time, and checks it later.
func (d *downloads) fetch(ctx context.Context, i int, progress func(bytes int64)) (path string, release func(), err error) {
	f := d.Files[i]
	d.mu.Lock()
	path = d.kept[i]
	d.mu.Unlock()
	if path != "" {
		return path, func() {}, nil
	}
	staged, err := d.draft.Stage()
	if err != nil {
		return "", nil, err
	}
	room := d.converter.newRoomMeter(checkRoom)
	if f.Size == storage.UnknownSize {
		room.check = d.converter.checkScratch
	}
	var digest string
	body, err := f.Open(ctx, d.schemes)
	if err == nil {
		defer body.Close()
		digest, err = storage.Hash(ctx, io.TeeReader(body, io.MultiWriter(room, staged)), progress)
	}
	if errors.Is(err, storage.ErrWrongSize) || (err == nil && d.hashed[i].Digest.IsKnown() && d.hashed[i].Digest.String() != digest) {
		err = storage.ErrChanged
	}
	size, seekErr := staged.Seek(0, io.SeekCurrent) // a web server may not have told it
	if err = errors.Join(err, seekErr, staged.Close()); err != nil {
		return "", nil, source.Error(f.Path, err)
	}
	if path = staged.Name(); !d.hashed[i].Digest.IsKnown() { // later fetches of one file may run at once, so only the first writes
		d.hashed[i].Digest = hashcache.ParseDigest(digest)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if size > d.budget || d.kept[i] != "" { // two units may share a file
		return path, func() { _ = os.Remove(path) }, nil
	}
	d.budget, d.kept[i] = d.budget-size, path
	return path, func() {}, nil
}

// hashRemote sets the digests and formats of the remote files. It downloads those whose
// fingerprints the memo does not know, and surveys them while they are on the disk.
func (c *Converter) hashRemote(ctx context.Context, in *input, progress func(bytes int64)) error {
	if !slices.ContainsFunc(in.Files, func(f source.File) bool { return !f.IsLocal() }) {
		return nil
	}
	in.downloads = &downloads{input: in, converter: c, budget: c.cache.DownloadBudget(), kept: make(map[int]string)}
	memo, surveyor := in.versionMemo(), format.NewSurveyor(c.readers, in.rules)
	defer in.draft.Memo().Flush()
	memo.Find(len(in.Files), in.digestKey, func(i int, value []byte) {
		f := &in.Files[i]
		digest, name, size := "", "", f.Size
		if _, _ = fmt.Sscan(string(value), &digest, &name, &size); c.readers.ByName(name).Name != "" { // older entries have no size
			in.hashed[i].Digest, f.Format, f.Size = hashcache.ParseDigest(digest), c.readers.ByName(name), size
		}
	})
	return parallel.Limit(ctx, max(runtime.GOMAXPROCS(0), 4), len(in.Files), func(ctx context.Context, i int) error {
		f, key := in.Files[i], in.digestKey(i)
		if f.IsLocal() || in.hashed[i].Digest.IsKnown() {
			return nil
		}
		path, release, err := in.downloads.fetch(ctx, i, progress)
		if err != nil {
			return err
		}
		defer release()
		if err := f.Identify(path, c.readers.Formats, in.rules.Reading); err != nil {
			return err
		}
		if in.Files[i].Format, in.Files[i].Size = f.Format, f.Size; surveyor.NeedsBytes(f) {
			if in.surveys[i], err = surveyor.Survey(ctx, f); err != nil {
				return err
			}
			in.draft.Memo().Add(in.surveyKey(i), encodeSurvey(in.surveys[i]))
		}
		if key != "" {
			memo.Add(key, fmt.Appendf(nil, "%s %s %d", in.hashed[i].Digest, f.Format.Name, f.Size))
		}
		return nil
	})
}

// digestKey returns the memo's key for the digest, format and size of a file that is not identified yet.
// It is empty unless the file has a Version.
func (in *input) digestKey(i int) string {
	f, readAs := in.Files[i], in.rules.Format
	if f.Version() == "" {
		return ""
	}
	if f.HasFixedFormat() {
		readAs = "fixed " + f.Format.Name
	} else if f.Format.Name == source.JSON { // an index of an earlier release knows it as JSON Lines
		readAs += " document"
	}
	return fmt.Sprintf("%s as %s %t", remoteFingerprint(f), readAs, source.IsPerFile(in.rules.Reading))
}
