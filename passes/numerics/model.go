package numerics

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
)

// inHalf reports whether the target would run a model's float nodes in fp16, and they are not Seam's own
// graph of a language model, which needs no rewrite.
func inHalf(m *model.Model) bool { return m.Target.InHalf() && m.Task() == model.Tensors }

// StabilizeModel applies Stabilize to each entry that may run in fp16.
func StabilizeModel(m *model.Model, weights bool) error {
	for i := 0; inHalf(m) && i < len(m.Entries); i++ {
		notes, err := Stabilize(m.Entries[i].Graph, weights)
		if err != nil {
			return err
		}
		addNotes(m, notes)
	}
	return nil
}

// NarrowModel applies Narrow to each entry that may run in fp16, and Hazards to any other that may be
// offloaded. It adds to kept.
func NarrowModel(m *model.Model, kept Kept) (narrowed []Narrowed, err error) {
	narrowed = make([]Narrowed, len(m.Entries))
	for i, e := range m.Entries {
		if inHalf(m) {
			if e.Graph, narrowed[i], err = Narrow(e.Graph, kept); err != nil {
				return nil, err
			}
			addNotes(m, narrowed[i].Notes)
		} else if m.Target.Offloads() && m.Task() == model.Tensors {
			Hazards(e.Graph, kept)
		}
	}
	return narrowed, nil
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
