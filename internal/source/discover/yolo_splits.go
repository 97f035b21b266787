package discover

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/internal/source/yolo"
)

// imagesOfConfigs returns the images of the chosen split, for sources that are each a data.yaml.
func (s *search) imagesOfConfigs(files []source.File) (all []source.File, _ error) {
	for _, f := range files {
		images, err := s.configuredImages(f, f.Path)
		if err != nil {
			return nil, err
		}
		for _, image := range images {
			image.Pattern = f.Pattern
			all = append(all, image)
		}
	}
	if len(files) > 1 {
		all = s.withoutRepeats(all)
	}
	return all, nil
}

// configuredImages returns the images that a data.yaml gives the chosen split. pattern is that file, or a folder
// that holds it. It returns nil if none of the splits lies in that folder.
func (s *search) configuredImages(file source.File, pattern string) (images []source.File, _ error) {
	config, err := s.readConfig(file)
	if err != nil {
		return nil, err
	}
	var names, lacking []string
	places := make(map[string][]string)
	for _, split := range []string{"train", "validation", "test"} {
		for _, entry := range config.Splits[split] {
			if place := s.locateSplit(file.Path, config, entry, pattern); place != "" {
				places[split] = append(places[split], place)
			} else {
				lacking = append(lacking, entry)
			}
		}
		if places[split] != nil {
			names = append(names, split)
		}
	}
	isPartial := slices.ContainsFunc(names, func(split string) bool { return len(places[split]) < len(config.Splits[split]) })
	switch {
	case names == nil && pattern != file.Path:
		return nil, nil
	case names == nil && lacking == nil:
		return nil, source.Errorf(file.Path, `it has no "train", "val" or "test"; give the folder of the images as the source`)
	case names == nil || isPartial:
		return nil, source.Errorf(file.Path, `it names %q, which is not there; correct that or its "path"`, lacking[0])
	case lacking != nil && !slices.Contains(names, "train") && pattern != file.Path: // the folders may tell more
		return nil, nil
	}
	if !splits.IsChosen(s.Reading.Split) && !slices.ContainsFunc(names, func(split string) bool { return !slices.Equal(places[split], places[names[0]]) }) {
		names = names[:1] // they are all the same images
	}
	if names, err = (splits.Finder{Reading: s.Reading}).Choose(names, pattern); err != nil {
		return nil, err
	}
	if lacking != nil && (len(names) > 1 || !splits.IsChosen(s.Reading.Split)) {
		s.warn("%q names %q, which is not there", file.Path, lacking[0])
	}
	return s.imagesIn(names, places, pattern)
}

// locateSplit returns the folder or the list that an entry of a data.yaml stands for, or "". Its "path" often
// belongs to another machine, and Roboflow starts each entry with a "../" too many.
func (s *search) locateSplit(file string, config yolo.Config, entry, pattern string) string {
	folder := source.Parent(file)
	entry = strings.ReplaceAll(entry, `\`, "/")
	base := s.from(folder, strings.ReplaceAll(config.Path, `\`, "/"))
	for _, place := range []string{s.from(base, entry), s.from(folder, entry), join(folder, strings.TrimPrefix(entry, "../"))} {
		isInside := pattern == file || strings.HasPrefix(place+"/", pattern+"/")
		if isInside && s.Allow(place) == nil && (s.exists(place) || s.hasFolder(place)) {
			return place
		}
	}
	return ""
}

// from is join for a path that may be absolute. In a bucket or an archive, no path is.
func (s *search) from(folder, name string) string {
	if path.IsAbs(name) && !s.isListed(folder) {
		return path.Clean(name)
	}
	return join(folder, name)
}

// imagesIn lists the images of some splits. One that is in several counts for the first.
func (s *search) imagesIn(names []string, places map[string][]string, pattern string) (images []source.File, _ error) {
	seen := make(map[string]bool)
	var repeated []string
	for _, split := range names {
		for _, place := range places[split] {
			found, err := s.imagesAt(place)
			if err != nil {
				return nil, err
			}
			for _, f := range found {
				if f.SetSplit(split, f.SplitDepth()); !isImage(f) || s.excluded.covers(pattern, f.Path) {
					continue
				} else if seen[f.Path] {
					repeated = append(repeated, f.Path)
					continue
				}
				seen[f.Path], images = true, append(images, f)
			}
		}
	}
	if repeated != nil {
		s.warn("images that are named twice are read once: %d, such as %q", len(repeated), repeated[0])
	}
	if images == nil {
		return nil, source.Errorf(places[names[0]][0], "it has no images")
	}
	return images, nil
}

// imagesAt returns the files in a folder, or those that a text file lists.
func (s *search) imagesAt(place string) (files []source.File, err error) {
	if s.hasFolder(place) {
		files, err = s.list(place)
		return files, source.Error(place, err)
	}
	list, err := s.fileAt(place)
	if err != nil {
		return nil, err
	}
	lines, err := s.readLines(list)
	if err != nil {
		return nil, err
	}
	folder := source.Parent(place)
	for _, line := range lines {
		if s.excluded.covers(folder, s.from(folder, line)) {
			continue
		}
		f, err := s.fileAt(s.from(folder, line))
		if errors.Is(err, fault.NotFound) { // CVAT starts each line with a folder that it does not write
			f, err = s.fileAt(s.from(folder, strings.TrimPrefix(line, "data/")))
		}
		if errors.Is(err, fault.NotFound) || (err == nil && !isImage(f)) {
			return nil, source.Errorf(place, "it lists %.300q, but there is no such image; correct that line, or give the file's name to %s", line, fault.Option("exclude"))
		} else if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}
