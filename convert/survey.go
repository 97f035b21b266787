package convert

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// surveyBatch is how many files are surveyed before equal surveys are shared.
const surveyBatch = 8192

// survey sets the surveys of the files. It takes those that it can from the memo, and adds the others to it.
func (c *Converter) survey(ctx context.Context, in *input, progress func(bytes int64)) error {
	surveyor := format.NewSurveyor(c.readers, in.rules)
	surveyor.Progress = progress
	indexed := !surveyor.IsQuick(in.Files)
	if indexed {
		defer in.draft.Memo().Flush() // also after a failure, so that the next try is quicker
		in.findSurveys(surveyor)
	}
	for start := 0; start < len(in.Files); start += surveyBatch {
		end := min(start+surveyBatch, len(in.Files))
		if err := c.surveySome(ctx, in, surveyor, start, end, indexed); err != nil {
			return err
		}
		shareSurveys(in.surveys[max(start-1, 0):end])
	}
	return nil
}

// findSurveys sets the surveys that the memo has.
func (in *input) findSurveys(surveyor format.Surveyor) {
	shared := make(map[string]*format.Survey)
	in.draft.Memo().Find(len(in.Files), func(i int) string {
		if in.surveys[i] != nil || !surveyor.NeedsBytes(in.Files[i]) {
			return ""
		}
		return in.surveyKey(i)
	}, func(i int, entry []byte) {
		s := shared[string(entry)]
		if s == nil && json.Unmarshal(entry, &s) != nil {
			return
		}
		if in.surveys[i] = s; s != nil && s.Text == nil && len(shared) < surveyBatch {
			shared[string(entry)] = s
		}
	})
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
	return parallel.Each(ctx, end-start, func(ctx context.Context, n int) (err error) {
		i, f := start+n, in.Files[start+n]
		if in.surveys[i] != nil {
			surveyor.Progress(f.Size)
			return nil
		}
		if !surveyor.NeedsBytes(f) {
			in.surveys[i], err = surveyor.Survey(ctx, f)
			return err
		}
		local, release, err := in.fetch(ctx, i)
		if err != nil {
			return err
		}
		defer release()
		f.SetLocal(local)
		if in.surveys[i], err = surveyor.Survey(ctx, f); err == nil && indexed {
			err = in.checkUnchanged(ctx, i)
		}
		if err == nil && indexed {
			in.draft.Memo().Add(in.surveyKey(i), encodeSurvey(in.surveys[i]))
		}
		return err
	})
}

func (in *input) surveyKey(i int) string {
	return "survey " + string(Options{Reading: in.rules.Reading}.key(in.identity(i)))
}

// encodeSurvey returns nil if there is no survey, or if JSON would alter it, as it does a name that is not UTF-8.
func encodeSurvey(s *format.Survey) []byte {
	data, err := json.Marshal(s)
	if s == nil || err != nil || bytes.Contains(data, []byte(`\ufffd`)) {
		return nil
	}
	return data
}
