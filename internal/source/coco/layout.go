package coco

import (
	"path"
	"regexp"
	"strings"

	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/splits"
)

var annotationFolder = regexp.MustCompile(`(?i)annot|label|json`)

// ImageFolders returns the folders that may hold the images of a file, the likeliest first. Those that are named
// after the file come before any others, since train and val may have images of the same names.
// subfolders lists the names in a folder.
func ImageFolders(file string, subfolders func(folder string) []string) []string {
	bases := []string{source.Parent(file)}
	if annotationFolder.MatchString(path.Base(bases[0])) {
		bases = append(bases, source.Parent(bases[0]))
	}
	stem := strings.TrimSuffix(path.Base(file), path.Ext(file))
	var byName, bySplit, general []string
	for _, base := range bases {
		for _, parent := range []string{base, base + "/images"} {
			for _, name := range subfolders(parent) {
				folder := parent + "/" + name
				if name == stem || strings.HasSuffix(stem, "_"+name) { // as in instances_train2017
					byName = append(byName, folder, folder+"/images")
				} else if splits.NameOneSplit(name, stem) {
					bySplit = append(bySplit, folder, folder+"/images")
				}
			}
		}
		general = append(general, base, base+"/images", base+"/data", base+"/JPEGImages")
	}
	return append(append(byName, bySplit...), general...)
}

var otherTask = regexp.MustCompile(`/(captions|person_keypoints|stuff|panoptic)(_[^/]*)$`)

// Instances returns the path of the file of objects that goes with a file of another task, or "".
func Instances(file string) string {
	if !otherTask.MatchString(file) {
		return ""
	}
	return otherTask.ReplaceAllString(file, "/instances$2")
}
