// Package source has the types that describe a source's files and their formats. The packages under
// it find those files. None of them reads rows, so the Go client can link them.
package source
