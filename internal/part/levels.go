package part

import "github.com/flightsrv/flightsrv/internal/column/vector"

// levelWriter turns the nulls and lengths above one leaf into Parquet's repetition and definition levels.
type levelWriter struct {
	path     []*vector.Vector
	at       []cursor // how far each vector on the path has been consumed
	rep, def levelEncoder
	count    int // of levels in the current page
}

type cursor struct{ slots, present int }

// advance returns the cursors that lie some rows after from.
func advance(path []*vector.Vector, from []cursor, rows int) []cursor {
	to, slots := make([]cursor, len(path)), from[0].slots+rows
	for i, v := range path {
		to[i] = cursor{slots, from[i].present + v.PresentIn(from[i].slots, slots)}
		if slots = to[i].present; v.Kind == vector.List {
			slots = v.Lengths.Start(slots)
		}
	}
	return to
}

// page returns the levels of the rows that start at from.
func (w *levelWriter) page(path []*vector.Vector, from []cursor, rows int) (rep, def []byte) {
	w.path, w.at = path, append(w.at[:0], from...)
	var maxRep, maxDef int
	for _, v := range w.path {
		if !v.Required {
			maxDef++
		}
		if v.Kind == vector.List {
			maxRep, maxDef = maxRep+1, maxDef+1
		}
	}
	w.rep.reset(maxRep)
	w.def.reset(maxDef)
	w.count = 0
	w.walk(0, rows, 0, 0, 0)
	return w.rep.finish(), w.def.finish()
}

// walk consumes n slots at a depth of the path. The first slot has the repetition level first, and the others rep.
// Their parent has the definition level def.
func (w *levelWriter) walk(depth, n, first, rep, def int) {
	v, at := w.path[depth], &w.at[depth]
	defined := def
	if !v.Required {
		defined++
	}
	for end := at.slots + n; at.slots < end; first = rep {
		valid, run := v.Run(at.slots, end)
		at.slots += run
		if !valid {
			w.emit(run, first, rep, def)
			continue
		}
		switch v.Kind {
		case vector.Struct:
			w.walk(depth+1, run, first, rep, defined)
		case vector.List:
			for i := range run {
				if length := v.Lengths.At(at.present + i); length == 0 {
					w.emit(1, first, rep, defined)
				} else {
					w.walk(depth+1, length, first, rep+1, defined+1)
				}
				first = rep
			}
		default:
			w.emit(run, first, rep, defined)
		}
		at.present += run
	}
}

func (w *levelWriter) emit(n, first, rep, def int) {
	w.rep.add(first, 1)
	w.rep.add(rep, n-1)
	w.def.add(def, n)
	w.count += n
}
