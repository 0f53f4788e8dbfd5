package seam

import (
	"context"
	"maps"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes/numerics"
)

// mostRepairs is how often a few more nodes are taken off the HTP before all of an entry's float nodes are.
const mostRepairs = 6

// lowerUnprobed makes a model's graphs fit for the target and places them, from the graphs alone.
func lowerUnprobed(ctx context.Context, m *model.Model, o *Options) error {
	if err := stabilize(m, o, false); err != nil {
		return err
	}
	_, err := narrowAndPlace(ctx, m, o, numerics.Kept{})
	return err
}

// lower is lowerUnprobed that also runs the result. It keeps what goes wrong off the HTP, and gives each entry of
// reduced precision its envelope.
func lower(ctx context.Context, m *model.Model, o *Options) error {
	if m.Language != nil {
		return lowerLanguage(ctx, m, o)
	}
	holdWeights(m, o)
	if err := stabilize(m, o, true); err != nil {
		return err
	}
	kept := numerics.Kept{}
	for round := 0; ; round++ {
		trial := m.Clone()
		narrowed, err := narrowAndPlace(ctx, trial, o, kept)
		if err != nil {
			return err
		}
		notes, settled, err := examine(ctx, trial, m, o, narrowed, kept, round >= mostRepairs)
		if err != nil {
			return err
		}
		if settled {
			*m, m.Notes = *trial, append(trial.Notes, notes...)
			return nil
		}
		m.Notes = append(m.Notes, notes...)
	}
}

// inHalf reports whether the target would run a model's float nodes in fp16, and they are not Seam's own
// spelling of a language model, which needs no rewrite.
func inHalf(m *model.Model, o *Options) bool { return o.Target.FP16 && m.Language == nil }

func stabilize(m *model.Model, o *Options, weights bool) error {
	for i := 0; inHalf(m, o) && i < len(m.Entries); i++ {
		notes, err := numerics.Stabilize(m.Entries[i].Graph, weights)
		if err != nil {
			return err
		}
		addNotes(m, notes)
	}
	return nil
}

// narrowAndPlace returns what it did to each entry for the sake of fp16. It adds to kept.
func narrowAndPlace(ctx context.Context, m *model.Model, o *Options, kept numerics.Kept) ([]numerics.Narrowed, error) {
	narrowed := make([]numerics.Narrowed, len(m.Entries))
	for i, e := range m.Entries {
		switch {
		case inHalf(m, o):
			var err error
			if e.Graph, narrowed[i], err = numerics.Narrow(e.Graph, kept); err != nil {
				return nil, err
			}
			addNotes(m, narrowed[i].Notes)
		case o.Target.HasHTP() && m.Language == nil:
			numerics.Hazards(e.Graph, kept)
		}
	}
	o.Placement.kept = maps.Clone(kept)
	if err := legalize(ctx, m, o); err != nil {
		return nil, err
	}
	return narrowed, place(ctx, m, o)
}

// addNotes keeps one note for each rule, though several entries give it.
func addNotes(m *model.Model, notes []model.Note) {
	for _, note := range notes {
		at := slices.IndexFunc(m.Notes, func(n model.Note) bool { return n.Rule == note.Rule })
		if at < 0 {
			m.Notes = append(m.Notes, note)
			continue
		}
		m.Notes[at].Sources = ir.SourcesOf([]*ir.Node{{Sources: m.Notes[at].Sources}, {Sources: note.Sources}})
	}
}
