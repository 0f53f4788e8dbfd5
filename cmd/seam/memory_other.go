//go:build !linux

package main

func watchMemoryLimit() {}
