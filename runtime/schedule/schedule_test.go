package schedule

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seam/seam/ir/plan"
)

// qwen is llm.npu's cut of Qwen1.5-1.8B, six stages to each of 24 layers, with the paper's
// 315 ms of NPU time a chunk and half that on the CPU, spread evenly.
func qwen() (stages []Stage) {
	const each = 315.0 / 24 / 3
	for i := range 24 * 3 {
		stages = append(stages, Stage{plan.CPU, each / 2, i%3 == 1}, Stage{plan.HTP, each, false})
	}
	return stages
}

func TestOverlapKeepsTheHTPBusy(t *testing.T) {
	overlapped, inOrder := Simulate(qwen(), 1024/256, MaxInFlight, nil), Simulate(qwen(), 1024/256, 1, nil)
	t.Logf("simulated: the HTP idles %.1f%% of %.0f ms, and in order %.1f%% of %.0f ms",
		100*overlapped.Idle(plan.HTP), overlapped.Length(), 100*inOrder.Idle(plan.HTP), inOrder.Length())
	assert.Less(t, overlapped.Idle(plan.HTP), 0.07)
	assert.InDelta(t, 1.0/3, inOrder.Idle(plan.HTP), 1e-9)
}

func TestEveryScheduleIsValid(t *testing.T) {
	stage := rapid.Custom(func(t *rapid.T) Stage {
		return Stage{rapid.SampledFrom([]plan.Device{plan.CPU, plan.HTP, "third"}).Draw(t, "device"), float64(rapid.IntRange(0, 9).Draw(t, "time")), rapid.Bool().Draw(t, "attends")}
	})
	rapid.Check(t, func(t *rapid.T) {
		stages := rapid.SliceOfN(stage, 1, 12).Draw(t, "stages")
		chunks, inFlight := rapid.IntRange(0, 12).Draw(t, "chunks"), rapid.IntRange(1, MaxInFlight).Draw(t, "in flight")
		timeline := Simulate(stages, chunks, inFlight, nil)
		ended, free := map[Task]float64{}, map[plan.Device]float64{}
		for _, r := range timeline {
			needs := []Task{{r.Chunk, r.Stage - 1}, {r.Chunk - inFlight, len(stages) - 1}}
			if stages[r.Stage].Attends {
				needs = append(needs, Task{r.Chunk - 1, r.Stage})
			}
			for _, need := range needs {
				end, done := ended[need]
				require.True(t, need.Chunk < 0 || need.Stage < 0 || (done && end <= r.Start), "%v runs before %v", r, need)
			}
			require.GreaterOrEqual(t, r.Start, free[r.Device])
			ended[r.Task], free[r.Device] = r.End, r.End
		}
		require.Len(t, ended, chunks*len(stages))
		require.LessOrEqual(t, timeline.Length(), Simulate(stages, chunks, 1, nil).Length())
	})
}
