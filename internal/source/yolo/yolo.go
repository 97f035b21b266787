// Package yolo knows the layout of a YOLO dataset: where an image's label file lies, and what its data.yaml says.
package yolo

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The names of the formats. The first is also the value of the option "format".
const (
	LabelFormat = "yolo"
	NamesFormat = "yolo_names" // a data.yaml, or a list with a class on each line
)

const maxClasses = 1 << 20

// LabelFolders returns the spellings of the folder labels that goes with a folder in images, or nil.
func LabelFolders(folder string) (folders []string) {
	steps := strings.Split(folder, "/")
	for i, step := range slices.Backward(steps) {
		if step == "images" || step == "Images" || step == "JPEGImages" {
			for _, steps[i] = range []string{"labels", "Labels"} {
				folders = append(folders, strings.Join(steps, "/"))
			}
			break
		}
	}
	return folders
}

// LabelName returns the name of an image's label file.
func LabelName(image string) string {
	return strings.TrimSuffix(path.Base(image), path.Ext(image)) + ".txt"
}

// IsYAML reports whether a file is named like a Config.
func IsYAML(file string) bool { return path.Ext(file) == ".yaml" || path.Ext(file) == ".yml" }

// IsList reports whether a file is named like a list of classes.
func IsList(file string) bool {
	return slices.Contains([]string{"classes.txt", "_darknet.labels"}, path.Base(file)) || path.Ext(file) == ".names"
}

// Config is Ultralytics' description of a dataset.
type Config struct {
	Path      string              // the folder that the splits start from
	Splits    map[string][]string // for train, validation and test: folders of images, or files that list them
	Classes   []string
	Keypoints []int   // how many an object has, and how many numbers each; nil if none
	Pairs     [][]int // the keypoints that change places in a flip
}

// Agrees reports whether a label file means the same under both.
func (c Config) Agrees(other Config) bool {
	return slices.Equal(c.Classes, other.Classes) && slices.Equal(c.Keypoints, other.Keypoints) && slices.EqualFunc(c.Pairs, other.Pairs, slices.Equal)
}

// ErrNoConfig means that a YAML file is about something else.
var ErrNoConfig = errors.New(`it has neither "names" nor "nc", so it describes no YOLO dataset; list the classes there, as in names: [cat, dog]`)

// ParseConfig reads a data.yaml.
func ParseConfig(data []byte) (c Config, err error) {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return c, err
	}
	var given struct {
		Path                           string
		Train, Val, Valid, Test, Names yaml.Node
		Count                          int   `yaml:"nc"`
		Keypoints                      []int `yaml:"kpt_shape"`
		Flipped                        []int `yaml:"flip_idx"`
	}
	if err = document.Decode(&given); given.Names.IsZero() && given.Count == 0 {
		return c, ErrNoConfig
	} else if err != nil {
		return c, err
	}
	if k := given.Keypoints; k != nil && (len(k) != 2 || k[0] < 1 || k[0] > 1<<16 || k[1] < 2 || k[1] > 3) {
		return c, fmt.Errorf(`its "kpt_shape" is %v; give the number of keypoints and 2 or 3, as in [17, 3]`, k)
	}
	c = Config{Path: given.Path, Keypoints: given.Keypoints, Splits: map[string][]string{
		"train": texts(given.Train), "validation": append(texts(given.Val), texts(given.Valid)...), "test": texts(given.Test),
	}}
	if c.Keypoints != nil {
		if c.Pairs, err = pairsOf(given.Flipped, c.Keypoints[0]); err != nil {
			return c, err
		}
	}
	c.Classes, err = classesOf(given.Names, given.Count)
	return c, err
}

// pairsOf takes the index that each of n keypoints has after a flip.
func pairsOf(flipped []int, n int) (pairs [][]int, _ error) {
	for i, partner := range flipped {
		if len(flipped) != n || partner < 0 || partner >= n || flipped[partner] != i {
			return nil, fmt.Errorf(`its "flip_idx" does not swap the %d keypoints in pairs; give each the index of its mirror image, as in [0, 2, 1], or remove it`, n)
		} else if i < partner {
			pairs = append(pairs, []int{i, partner})
		}
	}
	return pairs, nil
}

// texts returns one value or a list of them, as they were typed.
func texts(node yaml.Node) (all []string) {
	if node.Alias != nil {
		return texts(*node.Alias)
	} else if node.Kind == yaml.ScalarNode && node.ShortTag() != "!!null" && node.Value != "" {
		return []string{node.Value}
	}
	for _, item := range node.Content {
		all = append(all, texts(*item)...)
	}
	return all
}

// classesOf takes a list of names, or names by number. A class that has no name is called by its number.
func classesOf(names yaml.Node, count int) ([]string, error) {
	if names.Alias != nil {
		names = *names.Alias
	}
	byNumber, size := make(map[int]string), 0
	for i, item := range names.Content {
		number := i
		if names.Kind == yaml.MappingNode {
			if i%2 == 0 {
				continue
			}
			var err error
			if number, err = strconv.Atoi(names.Content[i-1].Value); err != nil || number < 0 || byNumber[number] != "" {
				return nil, fmt.Errorf(`line %d: %.40q is no new class number; number the "names" from 0`, item.Line, names.Content[i-1].Value)
			}
		}
		if item.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf(`line %d: expected a class's name`, item.Line)
		}
		byNumber[number], size = item.Value, max(size, min(number, maxClasses)+1)
	}
	switch {
	case names.Kind == yaml.ScalarNode && names.ShortTag() != "!!null":
		return nil, fmt.Errorf(`line %d: its "names" is no list; write it as [cat, dog]`, names.Line)
	case size > 0 && count != 0 && count != size:
		return nil, fmt.Errorf(`its "nc" is %d, but it has %d "names"; correct one of them`, count, size)
	case max(size, count) > maxClasses:
		return nil, fmt.Errorf("it has over %d classes, which is the limit", maxClasses)
	}
	var classes []string
	for number := range max(size, count) {
		if byNumber[number] == "" {
			byNumber[number] = strconv.Itoa(number)
		}
		classes = append(classes, byNumber[number])
	}
	return classes, nil
}
