//go:build !amd64 && !arm64

package qgemm

var tuned map[target]kernels
