package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyLongWorkIsLogged(t *testing.T) {
	synctest.Test(t, func(*testing.T) {
		var log strings.Builder
		d := New(&log)
		for _, task := range []struct {
			name string
			step time.Duration
		}{{"quick", time.Millisecond}, {"slow", time.Second}} {
			for done := range int64(13) {
				d.Report(task.name, done, 12)
				time.Sleep(task.step)
			}
		}
		assert.Equal(t, "slow: 41%\nslow: 83%\n", log.String())
	})
}
