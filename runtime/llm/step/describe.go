package step

import "github.com/seam/seam/ir/model"

// DescribeCache returns the cache that a runner of the model would keep.
func DescribeCache(l *model.Language) (Cache, error) { return describeCache(l) }
