package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Decode reads a JSON object into message, a pointer to one of this package's structs.
// Unlike json.Unmarshal, it refuses unknown keys, and its errors name JSON keys instead of Go types.
func Decode(data []byte, message any) error {
	if err := checkKeys(data, reflect.TypeOf(message), ""); err != nil {
		return err
	}
	err := json.Unmarshal(data, message)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return fmt.Errorf("expected a JSON object, got %s", mismatch.Value)
		}
		return badOption(mismatch.Field, "must be %s, got %s", jsonKind(mismatch.Type), mismatch.Value)
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("malformed JSON %.60q: %w", data, err)
	}
	return err
}

// checkKeys matches keys by exact case, which json.Decoder.DisallowUnknownFields does not.
// It leaves every other complaint to json.Unmarshal.
func checkKeys(data []byte, t reflect.Type, prefix string) error {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var object map[string]json.RawMessage
	var list []json.RawMessage
	switch kind := t.Kind(); {
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Struct && json.Unmarshal(data, &list) == nil:
	case kind == reflect.Map && t.Elem().Kind() == reflect.Struct && json.Unmarshal(data, &object) == nil:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			list = append(list, object[key])
		}
	case kind == reflect.Struct && json.Unmarshal(data, &object) == nil:
		return checkFields(object, t, prefix)
	}
	for _, element := range list {
		if err := checkKeys(element, t.Elem(), prefix); err != nil {
			return err
		}
	}
	return nil
}

func checkFields(object map[string]json.RawMessage, t reflect.Type, prefix string) error {
	const maxDepth = 16 // each level reads all that lies within it again
	if strings.Count(prefix, ".") > maxDepth {
		return fmt.Errorf("%.60q has more than %d objects within each other; use fewer", prefix, maxDepth)
	}
	fields, known := keysOf(t)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		i := slices.Index(known, key)
		if i < 0 {
			return fmt.Errorf("unknown key %.60q; the keys are %s", prefix+key, strings.Join(known, ", "))
		}
		if err := checkKeys(object[key], fields[i].Type, prefix+key+"."); err != nil {
			return err
		}
	}
	return nil
}

func keysOf(t reflect.Type) (fields []reflect.StructField, keys []string) {
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); !f.Anonymous && key != "-" {
			fields, keys = append(fields, f), append(keys, key)
		}
	}
	return fields, keys
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Slice:
		return "a list"
	case reflect.Struct:
		_, keys := keysOf(t)
		return "an object (whose keys are " + strings.Join(keys, ", ") + ")"
	case reflect.Map:
		return "an object"
	case reflect.Float64:
		return "a number"
	case reflect.Uint64:
		return "an integer from 0 to 2^64-1"
	default:
		return "an integer"
	}
}
