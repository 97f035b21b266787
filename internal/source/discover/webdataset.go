package discover

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/archive"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/protocol"
)

// firstMembers is enough to recognize most WebDatasets, which are then not read to their ends.
const firstMembers = 4

// look is what the names in a tar say of it. The tars of a source are all read in one way, which the highest look decides.
type look int

const (
	noMembers   look = iota
	oneText          // a folder, unless it is the last shard of others
	oneColumn        // a WebDataset, unless other tars are folders
	likeFolder       // it has classes, splits or tables
	likeSamples      // its members come in groups, or it is named as a shard
)

// shardNumber ends the stems of train-000017.tar and 00017.tar.
var shardNumber = regexp.MustCompile(`[-_./]0\d{3,}(-of-\d+)?$`)

// areShards tells tars whose members are the cells of rows from archives of folders.
func (s *search) areShards(files []source.File) (bool, error) {
	highest, isSeen := noMembers, make(map[string]bool)
	for _, f := range files {
		if !s.isArchive(f) || source.IsZip(f.Path) {
			continue
		}
		series := strings.Join(strings.FieldsFunc(f.Path, unicode.IsDigit), "0")
		if isSeen[series] { // only the first of numbered shards is opened
			continue
		}
		own, err := s.lookOf(f)
		if err != nil {
			return false, source.Error(f.Path, err)
		} else if own == likeSamples || own == oneColumn {
			s.Archives.Release(f)
			isSeen[series] = true
		}
		if highest = max(highest, own); highest == likeSamples {
			break
		}
	}
	return highest != oneText && highest != likeFolder, nil
}

func (s *search) lookOf(f source.File) (look, error) {
	if s.Formats.ByOption(s.Reading).Kind == source.Archive {
		return likeSamples, nil
	}
	names, err := s.Archives.FirstNames(s.ctx, f, firstMembers)
	stem, _ := source.CutArchive(f.Path)
	isShard := shardNumber.MatchString(stem) && names != nil && s.Reading.Format == "" && !slices.ContainsFunc(names, s.holdsRows)
	if err != nil || isShard || s.formSamples(names) {
		return likeSamples, err
	}
	members, err := s.Archives.Members(s.ctx, f)
	if err != nil || len(members) == 0 {
		return noMembers, err
	}
	names = nil
	for _, m := range members {
		if name := m.Path[len(f.Path)+1:]; archive.IsDataName(name) {
			names = append(names, name)
		}
	}
	switch {
	case s.formSamples(names):
		return likeSamples, nil
	case names == nil || f.Member() != nil || s.formFolder(names): // ImageNet's tar holds a tar for each class
		return likeFolder, nil
	case len(names) == 1 && isJSONOrText(names[0]):
		return oneText, nil
	}
	return oneColumn, nil
}

// holdsRows reports whether a member is a table or an archive.
func (s *search) holdsRows(name string) bool {
	_, isArchive := source.CutArchive(name)
	return isArchive || s.isTable(name)
}

// isTable is false for JSON and plain text, since a WebDataset's sample may consist of those.
func (s *search) isTable(name string) bool {
	return s.formatOf(name).IsTable() && !isJSONOrText(name)
}

func isJSONOrText(name string) bool {
	return slices.Contains([]string{".json", ".txt", ".text"}, strings.ToLower(path.Ext(name)))
}

// formSamples reports whether most members lie next to another with their key, as 1.jpg does to 1.cls.
func (s *search) formSamples(names []string) bool {
	if slices.ContainsFunc(names, s.isTable) && !slices.ContainsFunc(names, func(name string) bool { return !s.isTable(name) && !isJSONOrText(name) }) {
		return false // such as train.csv and train.json
	}
	inSamples := 0
	for start, end := 0, 0; start < len(names); start = end {
		key, _ := cutKey(names[start])
		hasWord := false // cat.1.jpg and cat.2.jpg are no sample, unless cat.json comes with them
		for ; end < len(names); end++ {
			own, column := cutKey(names[end])
			if own != key {
				break
			}
			hasWord = hasWord || strings.IndexFunc(column, unicode.IsLetter) == 0
		}
		if hasWord && end-start > 1 {
			inSamples += end - start
		}
	}
	return 2*inSamples > len(names)
}

// cutKey cuts a member's path at the first dot of its name.
func cutKey(member string) (key, column string) {
	folder, name := path.Split(member)
	stem, column, _ := strings.Cut(name, ".")
	return folder + stem, column
}

// formFolder reports whether members mean more as a folder than as a WebDataset of one column: they have
// classes or splits, or are tables or archives.
func (s *search) formFolder(names []string) bool {
	var tables, texts, samples int
	folders := make(map[string]bool)
	for _, name := range names {
		switch format := s.formatOf(name); {
		case s.holdsRows(name):
			tables++
		case format.IsSample(s.Reading) || format.Kind == source.Array:
			samples++
		case isJSONOrText(name):
			texts++
		}
		folders[path.Dir(name)] = true
	}
	if source.IsPerFile(s.Reading) && samples == 0 { // each table is a row
		return false
	}
	isDescribed := texts == 1 && samples > 0 && texts+samples == len(names) // by one document, as in COCO
	return tables > 0 || isDescribed || (samples > 0 && len(folders) > 1) || s.Reading.Format != "" ||
		(s.Reading.Split != protocol.Off && splits.Of(names) != nil)
}
