package tests

import (
	"fmt"
	"testing"

	"github.com/seam/seam"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/htp/sim"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/engine"
)

func runWith(t *testing.T, o engine.Options, m *model.Model, in []*ir.Tensor) []*ir.Tensor {
	e := modeltest.Engine(t, o)
	runner, err := e.Load(m.Entries[0])
	require.NoError(t, err)
	out, err := runner.Run(t.Context(), in, nil)
	require.NoError(t, err)
	return out
}

func TestSimEqualsNative(t *testing.T) {
	for name, s := range map[string]subject{"convolutions": convNet(t), "encoder": encoder(t)} {
		for precision, tolerance := range map[string]float64{"keep": 0.005, "w4": 0.005, "w8a8": 0, "w8a16": 0, "w4a16": 0} {
			t.Run(fmt.Sprint(name, "/", precision), func(t *testing.T) {
				q := seam.Quantization{Precision: precision}
				if tolerance == 0 {
					q.Calibration = s.data(1)
				}
				o := s.options("sm8650", q)
				o.Placement.Max, o.Target.VTCMBytes = true, 4<<10
				m, err := seam.Build(t.Context(), s.model(), o)
				require.NoError(t, err)
				require.NotEmpty(t, m.Attached("tiles", 1))
				simulator, err := sim.New(m)
				require.NoError(t, err)
				in := s.sample(7)
				irtest.RequireClose(t, runWith(t, engine.Options{}, m, in), runWith(t, engine.Options{Offloader: simulator}, m, in), tolerance)
			})
		}
	}
}
