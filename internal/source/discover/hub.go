package discover

import (
	"context"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/card"
	"github.com/flightsrv/flightsrv/internal/source/labels"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/internal/source/tablelog"
	"github.com/flightsrv/flightsrv/protocol"
)

// FindOnHub is Find for a dataset on the Hub, whose card has decided its files and their splits.
func FindOnHub(ctx context.Context, repo string, contents *card.Contents, o Options) (found source.Listing, err error) {
	s := newSearch(ctx, o)
	s.pattern = repo
	patterns := []string{repo}
	logs := s.logsOf(patterns)
	if err := logs.RefuseTable(repo, false, true); err != nil {
		return found, err
	}
	if found, err = s.arrangeByCard(repo, contents, logs); err != nil {
		return found, err
	}
	if found.Files, err = s.keepLive(found.Files, patterns, logs); err != nil {
		return found, err
	} else if o.Reading.Split == protocol.Off { // a file may be in several splits
		found.Files = s.withoutRepeats(found.Files)
	}
	if i := slices.IndexFunc(found.Files, func(f source.File) bool { return strings.HasPrefix(f.Split(), "partial-") }); i >= 0 {
		s.warn("the split %q is only the start of the data, since the Hub has converted no more of it", found.Files[i].Split())
	}
	if left := contents.LeftOut; len(left) > 0 && len(o.Reading.Files) == 0 { // rows may name them
		s.warn("files of another kind than most of the dataset's are left out: %d, such as %q", len(left), left[0])
	}
	if len(o.Reading.Files) > 0 {
		found.Files, err = s.withNamed(found.Files)
	} else {
		s.excluded.warnOfUnused(s.warn)
	}
	return found, err
}

// arrangeByCard is arrange for the splits that a card has decided.
func (s *search) arrangeByCard(repo string, contents *card.Contents, logs *tablelog.Reader) (found source.Listing, _ error) {
	finder := splits.Finder{Reading: s.Reading}
	var names []string
	for _, split := range contents.Splits {
		names = append(names, split.Name)
	}
	if contents.IsUnsplit { // load_dataset would put Test.csv, or the test folder of a zip, in the split train
		files, err := s.filesOfSplits(repo, contents.Splits, names)
		if err != nil {
			return found, err
		}
		for i := range files {
			files[i].SetPlacement(protocol.Placement{})
		}
		if setFolders(files, []string{repo}, s.Reading); finder.FindsSeveral(files, repo) {
			return s.arrange(files, []string{repo}, logs)
		}
	}
	wanted, err := finder.Choose(names, repo)
	if err != nil {
		return found, err
	}
	if found.Files, err = s.filesOfSplits(repo, contents.Splits, wanted); err != nil {
		return found, err
	} else if len(found.Files) == 0 {
		return found, fault.NotFound.Errorf("source %q holds no data file in the splits %q", repo, wanted)
	}
	// Only samples get a Folder, since load_dataset makes no columns of the folders of tables.
	if !slices.ContainsFunc(found.Files, func(f source.File) bool { return f.Format.IsSample(s.Reading) }) {
		return found, nil
	}
	if found.Files, err = s.filesOfSplits(repo, contents.Splits, names); err != nil { // all splits number their classes alike
		return found, err
	}
	setFolders(found.Files, []string{found.Files[0].Path}, s.Reading) // a class leaves out the folders that all files share
	found.Classes, err = labels.Mark(found.Files, s.Reading)
	isTaken := make(map[string]bool) // several splits may share their metadata, whose rows must count once
	found.Files = slices.DeleteFunc(found.Files, func(f source.File) bool {
		if !slices.Contains(wanted, f.Split()) || isTaken[f.Path] {
			return true
		}
		isTaken[f.Path] = f.IsMetadata
		return false
	})
	return found, err
}

// filesOfSplits returns the files of some splits, with the members of each archive in its place.
func (s *search) filesOfSplits(repo string, all []card.Split, names []string) (files []source.File, _ error) {
	for _, split := range all {
		for _, name := range split.Files {
			if !slices.Contains(names, split.Name) || s.excludes(repo+"/"+name) {
				continue
			}
			listed, err := s.listRemote(repo + "/" + name)
			if err == nil {
				listed, err = s.withMembers(listed)
			}
			if err != nil {
				return nil, source.Error(repo+"/"+name, err)
			}
			for _, f := range listed {
				f.SetSplit(split.Name, splits.FolderDepth(f.Path[len(repo)+1:]))
				files = append(files, f)
			}
		}
	}
	return files, nil
}
