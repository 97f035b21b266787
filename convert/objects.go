package convert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/flightsrv/flightsrv/convert/internal/source"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/internal/storage/s3"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/internal/sys/workdir"
)

// lister is a files.Buckets.
type lister struct {
	ctx    context.Context
	client *s3.Client
}

// Stat prefers a folder to an empty object, which some tools mark one with, and to a refusal, which
// is what a policy for "train/*" gives for "train".
func (l lister) Stat(url string) (*discover.File, error) {
	o, err := l.client.Stat(l.ctx, s3.Parse(url))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if errors.Is(err, fault.Denied) || (err == nil && o.Size == 0) {
		if inside, err := l.List(url + "/"); len(inside) > 0 {
			return nil, nil
		} else if err != nil && !errors.Is(err, fault.Denied) { // a folder would pass for an empty file
			return nil, err
		}
	}
	return new(fileOf(o)), err
}

func (l lister) List(prefix string) (found []discover.File, _ error) {
	listed, err := l.client.List(l.ctx, s3.Parse(prefix), false)
	for _, o := range listed {
		found = append(found, fileOf(o))
	}
	return found, err
}

func (l lister) Folders(prefix string) ([]string, error) {
	return l.client.Folders(l.ctx, s3.Parse(prefix))
}

func (l lister) Read(f discover.File) ([]byte, error) {
	body := l.client.Open(l.ctx, objectOf(f), 0, f.Size)
	defer body.Close()
	return io.ReadAll(body)
}

func objectOf(f discover.File) s3.Object {
	return s3.Object{Location: s3.Parse(f.Path), Size: f.Size, ETag: f.ETag}
}

func fileOf(o s3.Object) discover.File {
	return discover.File{Path: "s3://" + o.Bucket + "/" + o.Key, Size: o.Size, Modified: o.Modified, ETag: o.ETag}
}

// objectFingerprint stands for an object's bytes. It is empty if the store gives no ETag.
func objectFingerprint(f discover.File) string {
	if f.ETag == "" {
		return ""
	}
	return fmt.Sprintf("object %d %q %q", f.Size, f.ETag, f.Path)
}

// objects downloads a source's objects for the readers, which need files. It keeps those that fit
// for their next use, and deletes the others, so a source may be far larger than the disk.
type objects struct {
	*input
	client *s3.Client

	mu   sync.Mutex
	room int64
	kept map[int]string
}

func (c *Converter) newObjects(in *input) *objects {
	o, stagedIn := c.cache.Options(), c.cache.Location()
	if c.cache.IsRemote() {
		stagedIn = o.DiskDir
	}
	room := workdir.Free(stagedIn) / 4 // the parts need room too
	return &objects{input: in, client: c.buckets, kept: make(map[int]string), room: min(room, cmp.Or(o.Disk, room))}
}

// fetch settles a file's digest, or else checks it.
func (o *objects) fetch(ctx context.Context, i int, progress func(bytes int64)) (path string, release func(), err error) {
	f := o.files[i]
	o.mu.Lock()
	path = o.kept[i]
	o.mu.Unlock()
	if path != "" {
		return path, func() {}, nil
	}
	staged, err := o.draft.Stage()
	if err != nil {
		return "", nil, err
	}
	body := o.client.Open(ctx, objectOf(f), 0, f.Size)
	defer body.Close()
	digest, err := discover.HashStream(ctx, io.TeeReader(body, staged), progress)
	if errors.Is(err, s3.ErrOtherSize) || (err == nil && o.digests[i] != "" && o.digests[i] != digest) {
		err = discover.ErrChanged
	}
	if err = errors.Join(err, staged.Close()); err != nil {
		return "", nil, discover.Blame(f.Path, err)
	}
	if path = staged.Name(); o.digests[i] == "" { // later fetches of one file may run at once, so only the first writes
		o.digests[i] = digest
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if f.Size > o.room || o.kept[i] != "" { // two units may share a file
		return path, func() { _ = os.Remove(path) }, nil
	}
	o.room, o.kept[i] = o.room-f.Size, path
	return path, func() {}, nil
}

// hashObjects settles the digests and formats of the files at these indexes. It downloads those whose
// fingerprints the index does not know, and surveys them while they are here.
func (c *Converter) hashObjects(ctx context.Context, in *input, indexes []int, progress func(bytes int64)) error {
	var fingerprints []string
	for _, i := range indexes {
		fingerprints = append(fingerprints, fmt.Sprintf("%s as %s %t", objectFingerprint(in.files[i]), in.rules.Format, discover.Text.IsSample(in.rules.Reading)))
	}
	known, surveyor := c.cache.Index().Get(fingerprints), source.NewSurveyor(in.rules)
	err := parallel.Limit(ctx, max(runtime.GOMAXPROCS(0), 4), len(indexes), func(ctx context.Context, n int) error {
		i, f := indexes[n], &in.files[indexes[n]]
		if digest, format, _ := strings.Cut(string(known[fingerprints[n]]), " "); discover.Format(format).Known() {
			in.digests[i], f.Format = digest, discover.Format(format)
			return nil
		}
		path, release, err := in.objects.fetch(ctx, i, progress)
		if err != nil {
			return err
		}
		defer release()
		copied := *f
		if err := copied.Describe(path, in.rules.Reading); err != nil {
			return err
		}
		survey, err := surveyor.Survey(ctx, copied, func(int64) {})
		if err == nil {
			f.Format, in.surveys[i] = copied.Format, survey
		}
		return err
	})
	learned := make(map[string][]byte)
	for n, i := range indexes {
		if f := in.files[i]; in.surveys[i] != nil && f.ETag != "" {
			learned[fingerprints[n]] = fmt.Appendf(nil, "%s %s", in.digests[i], f.Format)
			in.noteSurvey(i, learned)
		}
	}
	c.cache.Index().Put(learned)
	return err
}
