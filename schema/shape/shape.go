// Package shape has the dimensions of a value. It imports only the standard library, so that packages
// protocol and schema can share it.
package shape

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Dynamic marks a dimension on which rows differ. In JSON it is null.
const Dynamic = -1

// Shape holds the dimensions of one row's value. An empty Shape is a scalar.
type Shape []int

// Parse reads a shape as people type it: "28,28", "?,5" or "(None, 5)".
func Parse(text string) (Shape, error) {
	shape := Shape{}
	dims := strings.TrimSuffix(strings.Trim(text, "()[] "), ",")
	if dims == "" {
		return shape, nil
	}
	for dim := range strings.SplitSeq(dims, ",") {
		switch dim = strings.TrimSpace(dim); dim {
		case "?", "None", "null", "-1":
			shape = append(shape, Dynamic)
		default:
			n, err := strconv.ParseUint(dim, 10, 31)
			if err != nil {
				return nil, fmt.Errorf("%q is not a dimension; write sizes, with ? where rows differ, as in 28,28 or ?,5", dim)
			}
			shape = append(shape, int(n))
		}
	}
	return shape, nil
}

// Static reports whether every row has this very shape.
func (s Shape) Static() bool { return !slices.Contains(s, Dynamic) }

// Batch returns the shape of a batch of such rows.
func (s Shape) Batch() Shape { return append(Shape{Dynamic}, s...) }

// String prints the shape as Python does: (None, 784).
func (s Shape) String() string {
	if len(s) == 1 {
		return "(" + s.join("None", "") + ",)"
	}
	return "(" + s.join("None", ", ") + ")"
}

// JSON returns the shape as compact JSON: [null,5].
func (s Shape) JSON() string { return "[" + s.join("null", ",") + "]" }

func (s Shape) join(dynamic, separator string) string {
	dims := make([]string, len(s))
	for i, n := range s {
		if dims[i] = strconv.Itoa(n); n == Dynamic {
			dims[i] = dynamic
		}
	}
	return strings.Join(dims, separator)
}

// MarshalJSON implements json.Marshaler.
func (s Shape) MarshalJSON() ([]byte, error) { return []byte(s.JSON()), nil }

// UnmarshalJSON implements json.Unmarshaler. It reads -1 as null.
func (s *Shape) UnmarshalJSON(data []byte) error {
	var dims []*int
	err := json.Unmarshal(data, &dims)
	outOfRange := func(n *int) bool { return n != nil && (*n < Dynamic || *n > math.MaxInt32) }
	if err != nil || dims == nil || slices.ContainsFunc(dims, outOfRange) {
		return fmt.Errorf("%.60s is not a shape; write a list of sizes, with null where rows differ, as in [null,5]", data)
	}
	*s = make(Shape, len(dims))
	for i, n := range dims {
		if (*s)[i] = Dynamic; n != nil {
			(*s)[i] = *n
		}
	}
	return nil
}
