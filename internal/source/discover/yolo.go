package discover

import (
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/internal/source/yolo"
	"github.com/flightsrv/flightsrv/protocol"
)

func isImage(f source.File) bool { return f.Format.CanBeMask }

// looksLikeYOLO reports whether the source is a data.yaml, or has images with their label files. A text file
// that lies beside its image may be a caption, so it counts only if there is a list of classes too.
func (s *search) looksLikeYOLO(listed []source.File, patterns []string) bool {
	texts, hasClasses := make(map[string]bool), false
	for _, f := range listed {
		if f.Format.Name == "" {
			texts[f.Path], hasClasses = true, hasClasses || yolo.IsList(f.Path) || yolo.IsYAML(f.Path)
		}
	}
	if len(texts) == 0 {
		return false
	}
	return (areConfigs(listed, patterns) && yolo.IsYAML(patterns[0])) || slices.ContainsFunc(listed, func(f source.File) bool {
		folder, name := source.Parent(f.Path), "/"+yolo.LabelName(f.Path)
		hasLabel := func(labels string) bool { return texts[labels+name] }
		return isImage(f) && (slices.ContainsFunc(yolo.LabelFolders(folder), hasLabel) || (hasClasses && hasLabel(folder)))
	})
}

// areConfigs reports whether each source is one YAML file.
func areConfigs(listed []source.File, patterns []string) bool {
	return len(listed) == len(patterns) && !slices.ContainsFunc(listed, func(f source.File) bool { return !yolo.IsYAML(f.Path) })
}

// labelFolder returns the folder labels that goes with a folder in images, or "".
func (s *search) labelFolder(folder string) string {
	labels, isKnown := s.labelFolders[folder]
	if !isKnown {
		if spellings := yolo.LabelFolders(folder); spellings != nil {
			labels = spellings[max(0, slices.IndexFunc(spellings, s.hasFolder))]
		}
		s.labelFolders[folder] = labels
	}
	return labels
}

// findYOLO returns the images of the chosen split, each followed by its label file if it has one, and then the files of class names.
func (s *search) findYOLO(listed []source.File, patterns []string) (_ []source.File, err error) {
	if len(s.Reading.Files) > 0 {
		return nil, fault.Invalid.Errorf("YOLO's label files name no images, so %s does not apply; leave that out", fault.Option("files"))
	}
	images, names := slices.DeleteFunc(slices.Clone(listed), func(f source.File) bool { return !isImage(f) }), listed
	isConfig := areConfigs(listed, patterns)
	if !isConfig && len(images) == 0 {
		return nil, source.Errorf(patterns[0], "it has no images; give the folder that holds images and labels, or its data.yaml")
	} else if !isConfig {
		if names, err = s.classFiles(images, patterns); err != nil {
			return nil, err
		}
		for _, f := range listed {
			if yolo.IsYAML(f.Path) && f.Path == patterns[f.Pattern] && !slices.ContainsFunc(names, func(n source.File) bool { return n.Path == f.Path }) {
				return nil, source.Errorf(f.Path, "it describes none of the other sources; give only YAML files, or only folders")
			}
		}
	}
	var chosen []source.File
	if isConfig {
		chosen, err = s.imagesOfConfigs(names)
	} else if len(patterns) == 1 && len(names) == 1 && yolo.IsYAML(names[0].Path) && strings.HasPrefix(names[0].Path, patterns[0]+"/") {
		chosen, err = s.configuredImages(names[0], patterns[0])
	}
	if chosen == nil && err == nil {
		chosen, err = s.imagesOfSplit(s.withoutStrayImages(s.withoutRepeats(images)), listed, patterns)
	}
	if err != nil {
		return nil, err
	}
	files, err := s.withLabels(chosen)
	if err != nil {
		return nil, err
	} else if len(files) == len(chosen) && (len(names) == 0 || hasMisplacedLabels(listed)) {
		return nil, source.Errorf(chosen[0].Path, "neither it nor any other image has a label file; put the images in a folder named images and their label files in a folder labels beside it, or leave out %s", fault.Option("format"))
	}
	for _, f := range names {
		if err := s.checkAgainstTraining(f, names, s.yoloClasses); err != nil {
			return nil, err
		}
		f.Format = s.Formats.ByName(yolo.NamesFormat)
		files = append(files, f)
	}
	setImageFolders(files, patterns)
	return files, s.identify(files)
}

// hasMisplacedLabels reports whether there is a folder of label files, but no folder images that would lead to it.
func hasMisplacedLabels(listed []source.File) bool {
	return slices.ContainsFunc(listed, func(f source.File) bool {
		return path.Ext(f.Path) == ".txt" && !yolo.IsList(f.Path) && strings.Contains(strings.ToLower(f.Path), "/labels/")
	}) && !slices.ContainsFunc(listed, func(f source.File) bool { return isImage(f) && yolo.LabelFolders(source.Parent(f.Path)) != nil })
}

// setImageFolders is setFolders for the images alone, since their labels and classes may lie outside the source.
func setImageFolders(files []source.File, patterns []string) {
	root := source.Root(slices.DeleteFunc(slices.Clone(files), func(f source.File) bool { return !isImage(f) }), patterns)
	if inArchive := splits.Root(files, patterns); strings.HasPrefix(inArchive, root) {
		root = inArchive
	}
	for i, f := range files {
		if files[i].SetFolder(""); isImage(f) {
			files[i].SetFolder(source.Parent(strings.TrimPrefix(f.Path, root)))
		}
	}
}

// withoutStrayImages keeps those in a folder images, if any are, and those among label files. Plots and
// previews must not pass for images without objects.
func (s *search) withoutStrayImages(images []source.File) []source.File {
	if !slices.ContainsFunc(images, func(f source.File) bool { return s.labelFolder(source.Parent(f.Path)) != "" }) {
		return images
	}
	isKept := make(map[string]bool)
	for _, f := range images {
		if folder := source.Parent(f.Path); !isKept[folder] {
			isKept[folder] = s.labelFolder(folder) != "" || s.exists(folder+"/"+yolo.LabelName(f.Path))
		}
	}
	isStray := func(f source.File) bool { return !isKept[source.Parent(f.Path)] }
	kept := slices.DeleteFunc(slices.Clone(images), isStray)
	if len(kept) == len(images) {
		return images
	}
	s.warn("images that are in no folder images are left out: %d, such as %q", len(images)-len(kept), images[slices.IndexFunc(images, isStray)].Path)
	return kept
}

// imagesOfSplit finds the splits by the names of folders.
func (s *search) imagesOfSplit(images, listed []source.File, patterns []string) ([]source.File, error) {
	finder := splits.Finder{Reading: s.Reading, Warn: s.warn}
	if err := finder.Mark(images, patterns); err != nil {
		return nil, err
	} else if splits.IsChosen(s.Reading.Split) {
		return finder.Take(images, patterns)
	}
	if i := slices.IndexFunc(listed, func(f source.File) bool { return splits.IsWord(strings.TrimSuffix(path.Base(f.Path), ".txt")) }); i >= 0 && s.Reading.Split == "" {
		s.warn("all the images are read, although %q may list a split; to take one, name the lists in a data.yaml", listed[i].Path)
	}
	return images, nil
}

// withLabels puts each image's label file after it. No exclusion applies to those, or an image would lose its objects.
func (s *search) withLabels(images []source.File) (files []source.File, _ error) {
	var folders []string
	seen, labelled := make(map[string]bool), make(map[string]bool)
	for _, image := range images {
		files = append(files, image)
		own := source.Parent(image.Path)
		found := ""
		for _, folder := range []string{own, s.labelFolder(own)} { // the second counts if both have one
			entries, err := s.entriesOf(folder)
			if err != nil {
				return nil, err
			} else if !seen[folder] {
				seen[folder], folders = true, append(folders, folder)
			}
			if _, has := slices.BinarySearch(entries, yolo.LabelName(image.Path)); has {
				found = folder + "/" + yolo.LabelName(image.Path)
			}
		}
		if found == "" {
			continue
		}
		label, err := s.fileAt(found)
		if err != nil {
			return nil, err
		}
		label.Format, labelled[own] = s.Formats.ByName(yolo.LabelFormat), true
		files = append(files, label)
	}
	if bare := slices.DeleteFunc(slices.Clone(images), func(f source.File) bool { return labelled[source.Parent(f.Path)] }); len(bare) > 0 {
		s.warn("images in folders that have no label files are read as having no objects: %d, such as %q", len(bare), bare[0].Path)
	}
	s.warnOfLoneLabels(folders)
	return files, nil
}

// warnOfLoneLabels warns of label files whose images are missing, or of a kind that is not read.
func (s *search) warnOfLoneLabels(folders []string) {
	hasImage := make(map[string]bool)
	for _, folder := range folders {
		for _, name := range s.entries[folder] {
			if isImage(source.File{Format: s.formatOf(name)}) {
				hasImage[folder+"/"+yolo.LabelName(name)], hasImage[s.labelFolder(folder)+"/"+yolo.LabelName(name)] = true, true
			}
		}
	}
	var lone []string
	for _, folder := range folders {
		for _, name := range s.entries[folder] {
			if path.Ext(name) == ".txt" && !hasImage[folder+"/"+name] && !yolo.IsList(name) && !isNote(name) && !isHidden(name) {
				lone = append(lone, folder+"/"+name)
			}
		}
	}
	if lone != nil {
		s.warn("label files that have no image are left out: %d, such as %q", len(lone), lone[0])
	}
}

// classFiles returns the data.yaml, or else the list of classes, that lies nearest to each of the images.
func (s *search) classFiles(images []source.File, patterns []string) (all []source.File, _ error) {
	root, seen := source.Root(images, patterns), make(map[string]bool)
	for _, image := range images {
		folder := source.Parent(image.Path)
		if seen[folder] {
			continue
		}
		seen[folder] = true
		found, err := s.classFilesAbove(folder, root)
		if err != nil {
			return nil, err
		}
		for _, f := range found {
			if !seen[f.Path] {
				seen[f.Path], all = true, append(all, f)
			}
		}
	}
	return all, nil
}

// classFilesAbove looks as far up as the source's root, and further only while the source may be a part of a dataset, such as images/train.
func (s *search) classFilesAbove(folder, root string) ([]source.File, error) {
	inside, outside := []string{s.labelFolder(folder), folder}, []string(nil)
	for strings.HasPrefix(folder, root) {
		folder = source.Parent(folder)
		inside = append(inside, s.labelFolder(folder), folder)
	}
	for path.Base(folder) == "images" || splits.IsWord(strings.TrimRight(path.Base(folder), "0123456789")) {
		folder = source.Parent(folder)
		outside = append(outside, s.labelFolder(folder), folder)
	}
	for _, folders := range [][]string{inside, outside} {
		for _, fits := range []func(string) bool{s.isConfig, yolo.IsList} {
			if found, err := s.nearest(folders, fits); found != nil || err != nil {
				return found, err
			}
		}
	}
	return nil, nil
}

// nearest returns the files that fit, from the first of the folders that has any. A data.yaml hides the others.
func (s *search) nearest(folders []string, fits func(path string) bool) (found []source.File, _ error) {
	for i := 0; i < len(folders) && found == nil; i++ {
		names, err := s.entriesOf(folders[i])
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if isHidden(name) || s.excludes(folders[i]+"/"+name) || !fits(folders[i]+"/"+name) {
				continue
			}
			f, err := s.fileAt(folders[i] + "/" + name)
			if found = append(found, f); err != nil || name == "data.yaml" {
				return found[len(found)-1:], err
			}
		}
	}
	return found, nil
}

// isConfig is also true for any data.yaml, and for a YAML file that cannot be read, so that its error is reported.
func (s *search) isConfig(file string) bool {
	if !yolo.IsYAML(file) || path.Base(file) == "data.yaml" {
		return yolo.IsYAML(file)
	}
	f, err := s.fileAt(file)
	if err == nil {
		_, err = s.readConfig(f)
	}
	return !errors.Is(err, yolo.ErrNoConfig)
}

func (s *search) readConfig(f source.File) (config yolo.Config, _ error) {
	err := s.readText(f, func(r io.Reader) error {
		data, err := io.ReadAll(r)
		if err == nil {
			config, err = yolo.ParseConfig(data)
		}
		return err
	})
	return config, err
}

// arrangeYOLO does for announced files what findYOLO does for listed ones.
func arrangeYOLO(files []source.File, patterns []string) error {
	for i, f := range files {
		followsImage := i > 0 && isImage(files[i-1])
		if !isImage(f) && (i == 0 || f.Format.Name != yolo.NamesFormat) && (!followsImage || f.Format.Name != yolo.LabelFormat) {
			return fault.Invalid.Errorf(`the file %.200q is out of place; list each image, with its label file after it, and then the files of class names`, f.Path)
		}
		files[i].SetLink(protocol.Link{})
	}
	setImageFolders(files, patterns)
	return nil
}
