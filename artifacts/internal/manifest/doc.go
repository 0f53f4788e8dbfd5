// Package manifest is the generated form of an artifact's manifest.
package manifest

//go:generate protoc --go_out=. --go_opt=paths=source_relative manifest.proto
