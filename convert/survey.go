package convert

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/flightsrv/flightsrv/convert/internal/source"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// survey looks at those files that the index knows nothing of.
func (c *Converter) survey(ctx context.Context, in *input, progress func(bytes int64)) error {
	keys := make([]string, len(in.files))
	var known map[string][]byte
	surveyor, indexed := source.NewSurveyor(in.rules), !source.IsQuick(in.files)
	if indexed {
		for i := range keys {
			keys[i] = in.surveyKey(i)
		}
		known = c.cache.Index().Get(keys)
	}
	fresh := make([]bool, len(in.files))
	defer func() { // also after a failure, so that the next try is quicker
		learned := make(map[string][]byte)
		for i := range fresh {
			if fresh[i] {
				in.noteSurvey(i, learned)
			}
		}
		c.cache.Index().Put(learned)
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
