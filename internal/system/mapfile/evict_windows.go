package mapfile

// Evict does nothing: Windows trims a working set by itself.
func (f *File) Evict() {}
