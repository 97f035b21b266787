// Package must shortens the set-up of tests. Examples do not use it, because users cannot import it.
package must

// Get returns value, or panics if err is not nil.
func Get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
