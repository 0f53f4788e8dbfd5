package mapfile

// Evict does nothing: Windows trims a working set by itself.
func (f *File) Evict() {}

// EvictPart does nothing either.
func (f *File) EvictPart([]byte) {}
