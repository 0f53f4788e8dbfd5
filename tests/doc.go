// Package tests holds the tests that take models through the whole pipeline. It is one package, so that it links once.
package tests
