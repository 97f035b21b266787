package convert

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// survey sets the surveys of the files. It takes those that it can from the index, and adds the others to it.
func (c *Converter) survey(ctx context.Context, in *input, progress func(bytes int64)) error {
	keys := make([]string, len(in.Files))
	var known map[string][]byte
	surveyor := format.NewSurveyor(c.readers, in.rules)
	surveyor.Progress = progress
	indexed := !surveyor.IsQuick(in.Files)
	if indexed {
		for i := range keys {
			keys[i] = in.surveyKey(i)
		}
		known = c.cache.Index().Get(keys)
	}
	fresh := make([]bool, len(in.Files))
	defer func() { // also after a failure, so that the next try is quicker
		learned := make(map[string][]byte)
		for i := range fresh {
			if fresh[i] {
				in.addSurveyEntry(i, learned)
			}
		}
		c.cache.Index().Put(learned)
	}()
	return parallel.Each(ctx, len(in.Files), func(ctx context.Context, i int) (err error) {
		f := in.Files[i]
		if in.surveys[i] != nil || json.Unmarshal(known[keys[i]], &in.surveys[i]) == nil {
			progress(f.Size)
			return nil
		}
		if !surveyor.NeedsBytes(f) {
			in.surveys[i], err = surveyor.Survey(ctx, f)
			return err
		}
		var release func()
		if f.Local, release, err = in.fetch(ctx, i); err != nil {
			return err
		}
		defer release()
		if in.surveys[i], err = surveyor.Survey(ctx, f); err == nil && indexed {
			err = in.checkUnchanged(ctx, i)
		}
		fresh[i] = err == nil && indexed
		return err
	})
}

func (in *input) surveyKey(i int) string {
	return "survey " + string(Options{Reading: in.rules.Reading}.key(in.identity(i)))
}

func (in *input) addSurveyEntry(i int, entries map[string][]byte) {
	if data := encodeSurvey(in.surveys[i]); data != nil {
		entries[in.surveyKey(i)] = data
	}
}

// encodeSurvey returns nil if there is no survey, or if JSON would alter it, as it does a name that is not UTF-8.
func encodeSurvey(s *format.Survey) []byte {
	data, err := json.Marshal(s)
	if s == nil || err != nil || bytes.Contains(data, []byte(`\ufffd`)) {
		return nil
	}
	return data
}
