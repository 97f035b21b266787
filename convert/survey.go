package convert

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// surveyBatch is how many files' entries of the index are in memory at once.
const surveyBatch = 8192

// survey sets the surveys of the files. It takes those that it can from the index, and adds the others to it.
func (c *Converter) survey(ctx context.Context, in *input, progress func(bytes int64)) error {
	surveyor := format.NewSurveyor(c.readers, in.rules)
	surveyor.Progress = progress
	indexed := !surveyor.IsQuick(in.Files)
	for start := 0; start < len(in.Files); start += surveyBatch {
		end := min(start+surveyBatch, len(in.Files))
		if err := c.surveySome(ctx, in, surveyor, start, end, indexed); err != nil {
			return err
		}
		shareSurveys(in.surveys[max(start-1, 0):end])
	}
	return nil
}

// shareSurveys saves memory, since most files have the same survey as one just before them.
func shareSurveys(surveys []*format.Survey) {
	const reach = 4 // enough for files that take turns, such as images and their labels
	for i, s := range surveys {
		for _, earlier := range surveys[max(i-reach, 0):i] {
			if s.Text == nil && reflect.DeepEqual(s, earlier) {
				surveys[i] = earlier
				break
			}
		}
	}
}

// surveySome is survey for a range of the files.
func (c *Converter) surveySome(ctx context.Context, in *input, surveyor format.Surveyor, start, end int, indexed bool) error {
	keys := make([]string, end-start)
	for n := range keys {
		if indexed && in.surveys[start+n] == nil && surveyor.NeedsBytes(in.Files[start+n]) {
			keys[n] = in.surveyKey(start + n)
		}
	}
	var known map[string][]byte
	if wanted := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key == "" }); len(wanted) > 0 {
		known = c.cache.Index().Get(wanted)
	}
	fresh := make([]bool, len(keys))
	defer func() { // also after a failure, so that the next try is quicker
		learned := make(map[string][]byte)
		for n := range fresh {
			if fresh[n] {
				in.addSurveyEntry(start+n, learned)
			}
		}
		c.cache.Index().Put(learned)
	}()
	return parallel.Each(ctx, len(keys), func(ctx context.Context, n int) (err error) {
		i, f := start+n, in.Files[start+n]
		if entry := known[keys[n]]; in.surveys[i] != nil || (entry != nil && json.Unmarshal(entry, &in.surveys[i]) == nil) {
			surveyor.Progress(f.Size)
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
		fresh[n] = err == nil && indexed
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
