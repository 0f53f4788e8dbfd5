//go:build !amd64

package qgemm

var tuned map[target]kernels
