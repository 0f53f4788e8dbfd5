package target

// Simulation is what a vendor's compiler predicts for one run of a region. It is the same on every
// compilation, and leaves out the host's work and the call.
type Simulation struct {
	Micros, Cycles int64
	// SpilledBytes are written to DRAM and read back, because they do not fit the device's own memory.
	SpilledBytes int64
	// UnpricedOps counts the ops for which the compiler has no cost, so that the time reads low.
	UnpricedOps int64
}
