package cache

import (
	"bytes"
	"encoding/json"
	"slices"
)

// encodeChecked returns the contents of a file that is taken at its word, but not named by its hash: a line
// with the hash of its stem and of the rest, and then JSON.
func encodeChecked(stem string, value any) []byte {
	body := encode(value)
	return slices.Concat([]byte(hash(slices.Concat([]byte(stem), body))+"\n"), body)
}

// decodeChecked reports whether the file is whole.
func decodeChecked(stem string, data []byte, value any) bool {
	sum, body, _ := bytes.Cut(data, []byte("\n"))
	return string(sum) == hash(slices.Concat([]byte(stem), body)) && json.Unmarshal(body, value) == nil
}
