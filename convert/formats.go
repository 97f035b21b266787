package convert

import "github.com/flightsrv/flightsrv/internal/source"

// Formats describes the file formats that can be converted. A client needs them to find the files of a source.
func Formats() source.Formats { return source.Formats{{Name: "parquet", Kind: source.Table}} }
