// Package selftest holds Seam's claims to the machine that it runs on, and describes that machine in a target file.
//
// Whatever runs a model does so in a child process, one request at a time, so that an abort or a hang
// costs one answer. A failure on the HTP becomes a fault only if it repeats in a new process, and the HTP
// still runs a graph that computes nothing. It is then narrowed to the nodes that fail alone.
//
// No kernel times one term of the cost model alone. Each rate is therefore solved for: it is the one at which
// the estimate of its kernel equals the measured time, given the other rates.
package selftest
