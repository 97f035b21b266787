package discover

import (
	"io"
	"os"
	"path"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/coco"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/internal/source/yolo"
	"github.com/flightsrv/flightsrv/protocol"
)

const maxComparedSize = 64 << 20 // of a training split's file that is read to check another's classes

// checkAgainstTraining fails if a COCO file, or a file of YOLO's class names, numbers its classes otherwise than the
// training split's does. That one is among all the source's files, or else lies nearby.
func (s *search) checkAgainstTraining(own source.File, all []source.File, classesIn func(source.File) ([]string, error)) error {
	if own.Split() == "train" || s.Reading.Split == protocol.AllSplits || s.Reading.Like != "" {
		return nil
	}
	var train source.File
	if at := slices.IndexFunc(all, func(f source.File) bool { return f.Split() == "train" }); at >= 0 && splits.IsChosen(s.Reading.Split) {
		train = all[at]
	} else if twin := s.trainingFile(own.Path); !slices.ContainsFunc(all, func(f source.File) bool { return f.Path == twin }) {
		if f, err := s.fileAt(twin); err == nil {
			train = f
		}
	}
	if info, err := os.Stat(train.Path); err == nil && train.IsLocal() {
		train.Size = info.Size()
	}
	if train.Path == "" || train.Size > maxComparedSize {
		return nil
	}
	ours, _ := classesIn(own) // a file's own conversion reports what is wrong with it
	theirs, _ := classesIn(train)
	if n := min(len(ours), len(theirs)); !slices.Equal(ours[:n], theirs[:n]) {
		return source.Errorf(own.Path, "its classes differ from those of %q, so the two would number them differently; take the classes of the converted training split with %s, or if they are meant to differ, pass %s",
			train.Path, fault.Option("like"), fault.Option("like", false))
	}
	return nil
}

// trainingFile returns the path of a file's counterpart in the training split, such as train/instances_train.json for
// valid/instances_val.json. It returns the file's own path if it finds none.
func (s *search) trainingFile(file string) string {
	folder := s.trainingFolder(source.Parent(file), 2) // as in val/annotations
	name := path.Base(file)
	if splits.Word(name) != "" {
		others, _ := s.entriesOf(folder)
		name = trainingName(name, others)
	}
	return folder + "/" + name
}

// trainingFolder is trainingFile for the last steps of a folder's path.
func (s *search) trainingFolder(folder string, steps int) string {
	if steps == 0 || source.Parent(folder) == "" {
		return folder
	}
	parent, name := s.trainingFolder(source.Parent(folder), steps-1), path.Base(folder)
	if splits.Word(name) != "" && s.Allow(parent) == nil {
		name = trainingName(name, s.subfolders(parent+"/"))
	}
	return parent + "/" + name
}

// trainingName returns the training split's counterpart of a name, or else that name. Among several years, it prefers its own.
func trainingName(name string, others []string) string {
	found := name
	for _, other := range others {
		if splits.NameOneSplit(other, "train") && splits.AreSiblings(name, other) && (found == name || splits.WithoutWord(other) == splits.WithoutWord(name)) {
			found = other
		}
	}
	return found
}

func (s *search) cocoClasses(f source.File) ([]string, error) {
	var categories coco.Categories
	if err := s.readText(f, func(r io.Reader) error { return coco.Walk(r, coco.Lists{"categories": categories.Add}) }); err != nil {
		return nil, err
	}
	return categories.Names(), nil
}

func (s *search) yoloClasses(f source.File) ([]string, error) {
	if !yolo.IsYAML(f.Path) {
		return s.readLines(f)
	}
	config, err := s.readConfig(f)
	return config.Classes, err
}
