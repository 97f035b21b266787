package convert

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/convert/internal/source"
	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/internal/parallel"
)

// input is the files of one conversion: found here or in a bucket, or delivered by a client.
type input struct {
	draft    *cache.Draft
	request  int64
	sources  []string // absolute paths, URLs and globs
	host     string
	uploaded bool
	rules    *reading.Rules
	files    []files.File
	digests  []string
	surveys  []*source.Survey // nil until known

	objects *objects                         // nil if no file is in a bucket
	confirm func(context.Context, int) error // fails if a file no longer has its digest; nil if the bytes are not here
	alias   cache.Key                        // if not empty, another key that stands for the same bytes
}

func (in *input) size() (total int64) {
	for _, f := range in.files {
		total += f.Size
	}
	return total
}

// identity says what a file holds, wherever it lies.
func (in *input) identity(i int) string {
	return source.Reader(in.files[i].Format) + " " + in.digests[i]
}

func (in *input) key(o Options) cache.Key {
	identities := source.Placings(in.files)
	for i, placing := range identities {
		identities[i] = fmt.Sprintf("%s %q", in.identity(i), placing)
	}
	return o.key(identities...)
}

// fetch returns where a file's bytes are, until release.
func (in *input) fetch(ctx context.Context, i int) (path string, release func(), _ error) {
	if local := in.files[i].Local; local != "" {
		return local, func() {}, nil
	}
	return in.objects.fetch(ctx, i, nil)
}

func (in *input) confirmAll(ctx context.Context) error {
	return parallel.Each(ctx, len(in.files), in.confirm)
}

// survey looks at those files that the index knows nothing of.
func (c *Converter) survey(ctx context.Context, in *input, progress func(bytes int64)) error {
	keys := make([]string, len(in.files))
	var known map[string][]byte
	surveyor, indexed := source.NewSurveyor(in.rules), !source.IsQuick(in.files)
	if indexed {
		for i := range keys {
			keys[i] = in.surveyKey(i)
		}
		known = c.cache.Recall(keys)
	}
	if in.surveys == nil {
		in.surveys = make([]*source.Survey, len(in.files))
	}
	fresh := make([]bool, len(in.files))
	defer func() { // also after a failure, so that the next try is quicker
		learned := make(map[string][]byte)
		for i := range fresh {
			if fresh[i] {
				in.noteSurvey(i, learned)
			}
		}
		c.cache.Memorize(learned)
	}()
	return parallel.Each(ctx, len(in.files), func(ctx context.Context, i int) (err error) {
		f := in.files[i]
		if in.surveys[i] != nil || json.Unmarshal(known[keys[i]], &in.surveys[i]) == nil {
			progress(f.Size)
			return nil
		}
		if !source.NeedsBytes(f) {
			in.surveys[i], err = surveyor.Survey(ctx, f, progress)
			return err
		}
		var release func()
		if f.Local, release, err = in.fetch(ctx, i); err != nil {
			return err
		}
		defer release()
		if in.surveys[i], err = surveyor.Survey(ctx, f, progress); err == nil && indexed {
			err = in.confirm(ctx, i)
		}
		fresh[i] = err == nil && indexed
		return err
	})
}

func (in *input) surveyKey(i int) string {
	return "survey " + string(Options{Reading: in.rules.Reading}.key(in.identity(i)))
}

// noteSurvey skips one that JSON would alter, as it does a name that is not UTF-8.
func (in *input) noteSurvey(i int, facts map[string][]byte) {
	if data, err := json.Marshal(in.surveys[i]); err == nil && !bytes.Contains(data, []byte(`\ufffd`)) {
		facts[in.surveyKey(i)] = data
	}
}
