package discover

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/coco"
	"github.com/flightsrv/flightsrv/internal/source/named"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	maxSniffed = 16 // if none of so many JSON files is COCO's, the others are not opened
	cocoColumn = "file_name"
)

// roboflowSuffix ends the name of Roboflow's files, which also start with _.
const roboflowSuffix = ".coco.json"

// cocoFiles returns those of the listed files that are COCO's JSON, or nil. One that has only images, as a test
// split may, counts if another has annotations or categories.
func (s *search) cocoFiles(listed []source.File, patterns []string) (documents []source.File, _ error) {
	isChosen, opened := s.Reading.Format == coco.Format, 0
	isCertain := isChosen
	var damaged error
	for _, f := range listed {
		isGiven := f.Path == patterns[f.Pattern]
		if !strings.EqualFold(path.Ext(f.Path), ".json") && (!isChosen || !isGiven) {
			continue
		}
		if storage.IsWeb(f.Path) && f.Member() == nil && !isChosen && len(s.Reading.Files) == 0 { // no images can be found beside it
			continue
		} else if opened >= maxSniffed && !isCertain && !strings.HasSuffix(f.Path, roboflowSuffix) {
			continue
		}
		opened++
		var found coco.Outline
		err := s.readText(f, func(r io.Reader) (err error) {
			found, err = coco.Sniff(r, isCertain)
			return err
		})
		switch {
		case found.HasImages:
			f.Format = s.Formats.ByName(coco.Format)
			documents, isCertain = append(documents, f), isCertain || found.IsAnnotated
		case err != nil && (!errors.Is(err, fault.Invalid) || (isChosen && isGiven && errors.Is(err, coco.ErrSyntax)) || strings.HasSuffix(f.Path, roboflowSuffix)):
			return nil, err
		case errors.Is(err, coco.ErrSyntax) && !strings.HasPrefix(path.Base(f.Path), "metadata."):
			damaged = cmp.Or(damaged, err)
		}
	}
	if !isCertain {
		documents = nil
	}
	if damaged != nil && (documents != nil || (len(s.Reading.Files) == 0 && slices.ContainsFunc(listed, isImage))) { // it may have held a split, or all the objects
		return nil, fault.Errorf("%w; if it holds no annotations, leave it out with %s", damaged, fault.Option("exclude"))
	}
	if documents == nil && isChosen {
		return nil, source.Errorf(patterns[0], `it has no COCO file, which is a JSON object whose "images" each have an "id" and a "file_name"; give that file, or leave out %s`, fault.Option("format"))
	}
	return documents, nil
}

// findCOCO returns the JSON files of the chosen split, and then their images.
func (s *search) findCOCO(all, listed []source.File, patterns []string) (_ []source.File, err error) {
	if other := slices.IndexFunc(listed, func(f source.File) bool {
		return f.Format.IsTable() && !slices.ContainsFunc(all, func(d source.File) bool { return d.Path == f.Path })
	}); other >= 0 && listed[other].Path == patterns[listed[other].Pattern] {
		return nil, source.Errorf(listed[other].Path, "it is no COCO file, but %q is; convert them apart", all[0].Path)
	} else if other >= 0 {
		s.warn("the source is read as COCO, so its tables are left out, such as %q", listed[other].Path)
	}
	all = s.withoutOtherTasks(s.withoutRepeats(all), patterns)
	setFolders(all, patterns, s.Reading)
	finder, documents := splits.Finder{Reading: s.Reading, Warn: s.warn}, all
	if err = finder.Mark(all, patterns); err == nil && splits.IsChosen(s.Reading.Split) {
		documents, err = finder.Take(slices.Clone(all), patterns)
	}
	if err == nil {
		err = s.checkOnePerSplit(documents, patterns)
	}
	if err == nil {
		err = s.checkAgainstTraining(documents[0], all, s.cocoClasses)
	}
	if err == nil {
		err = s.identify(documents)
	}
	if err != nil {
		return nil, err
	}
	return s.withImages(documents, all)
}

// withoutOtherTasks keeps only the objects, where a folder also has captions or keypoints for the same images.
func (s *search) withoutOtherTasks(documents []source.File, patterns []string) (kept []source.File) {
	var others []string
	for _, f := range documents {
		instances := coco.Instances(f.Path)
		if f.Path == patterns[f.Pattern] || !slices.ContainsFunc(documents, func(d source.File) bool { return d.Path == instances }) {
			kept = append(kept, f)
		} else {
			others = append(others, f.Path)
		}
	}
	if others != nil {
		s.warn("only the files of instances are read; for another task, give its file as the source, such as %q", others[0])
	}
	return kept
}

// checkOnePerSplit fails if a folder has several files for one split. They may be versions of the same annotations.
func (s *search) checkOnePerSplit(documents []source.File, patterns []string) error {
	for i, f := range documents {
		pattern := patterns[f.Pattern]
		earlier := slices.IndexFunc(documents[:i], func(d source.File) bool { return d.Pattern == f.Pattern && d.Split() == f.Split() })
		if earlier >= 0 && strings.HasPrefix(f.Path, pattern+"/") && s.Reading.Split != protocol.Off {
			return source.Errorf(pattern, "it has several COCO files, such as %q and %q, which may hold the same images; give the ones that you want as the sources", documents[earlier].Path, f.Path)
		}
	}
	return nil
}

// withImages gives each file its folder of images, and adds the images that it names.
func (s *search) withImages(documents, all []source.File) ([]source.File, error) {
	namedBy := make(map[string]int) // the document, by an image's path
	for i := range documents {
		f := &documents[i]
		names, err := s.imageNames(*f)
		if err != nil {
			return nil, err
		} else if names == nil { // it had some when it was sniffed
			return nil, source.Error(f.Path, storage.ErrChanged)
		}
		folders, err := s.imageFolder(f.Path, names)
		if err != nil {
			return nil, source.Error(f.Path, err)
		}
		f.SetFolders(folders)
		for _, name := range names {
			image, err := named.Path(f.Folders()[0].Path, name)
			if other, isNamed := namedBy[image]; err == nil && isNamed && other != i && documents[other].Split() == f.Split() {
				return nil, source.Errorf(f.Path, "it names the image %q, as %q does, so that would be two rows; convert them apart", image, documents[other].Path)
			}
			namedBy[image] = i
		}
	}
	images, err := s.listFolders(named.Folders(documents))
	if s.Reading.Encoding == "" { // otherwise the names here are not decoded
		var unlisted []string
		images = slices.DeleteFunc(images, func(f source.File) bool {
			_, byName := namedBy[f.Path]
			_, byStem := namedBy[strings.TrimSuffix(f.Path, path.Ext(f.Path))]
			if !byName && !byStem && isImage(f) {
				unlisted = append(unlisted, f.Path)
			}
			return !byName && !byStem
		})
		s.warnOfUnlisted(unlisted, documents, all)
	}
	return append(documents, images...), err
}

func (s *search) imageNames(document source.File) (names []string, _ error) {
	err := s.readText(document, func(r io.Reader) (err error) {
		names, err = coco.ImageNames(r)
		return err
	})
	return names, err
}

// warnOfUnlisted warns of the images that the chosen files do not name. Splits may share a folder, so it leaves out
// those that another split names.
func (s *search) warnOfUnlisted(images []string, chosen, all []source.File) {
	for _, other := range all {
		if len(images) == 0 || slices.ContainsFunc(chosen, func(f source.File) bool { return f.Path == other.Path }) {
			continue
		}
		names, err := s.imageNames(other)
		if err != nil || names == nil {
			continue
		}
		folders, _ := s.imageFolder(other.Path, names) // that split's own conversion reports the error
		isNamed := make(map[string]bool)
		for _, folder := range folders {
			for _, name := range names {
				image, _ := named.Path(folder.Path, name)
				isNamed[image] = true
			}
		}
		images = slices.DeleteFunc(images, func(image string) bool { return isNamed[image] })
	}
	if len(images) > 0 {
		s.warn("images that %q does not list are left out: %d, such as %q", chosen[0].Path, len(images), images[0])
	}
}

// imageFolder returns the folder that the user has given, or else the first usual one that has some of the images.
func (s *search) imageFolder(document string, names []string) ([]protocol.Folder, error) {
	if given := s.Reading.Files; len(given) > 1 || (len(given) == 1 && len(given[cocoColumn]) != 1) {
		return nil, fault.Errorf("a COCO file names its images in %s, but %s has %q; give it just that, with one folder", cocoColumn, fault.Option("files"), slices.Sorted(maps.Keys(given)))
	} else if len(given) == 1 {
		return s.foldersOf(document)
	}
	subfolders := func(folder string) []string {
		if s.Allow(folder) != nil {
			return nil
		}
		return slices.DeleteFunc(s.subfolders(folder+"/"), func(name string) bool { return s.formatOf(name).Name != "" })
	}
	for _, folder := range coco.ImageFolders(document, subfolders) {
		for _, name := range []string{names[0], names[len(names)/2], names[len(names)-1]} {
			if image, err := named.Path(folder, name); err == nil && s.Allow(image) == nil && s.exists(image) {
				return []protocol.Folder{{Column: cocoColumn, Path: folder}}, nil
			}
		}
	}
	return nil, fault.Errorf("it is a COCO file, and its images, such as %q, are in none of the usual folders; say where they are, as with %s, or to read it as plain JSON, pass %s",
		names[0], fault.Option("files", map[string]string{cocoColumn: "images"}), fault.Option("format", "json"))
}
