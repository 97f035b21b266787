package petastorm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// What a pickle describes, besides a string, an int, a bool and nil. A name is never looked up and a call is
// never made, so reading a pickle runs none of it.
type (
	sequence struct{ items []any } // a tuple or a list
	name     string                // of a class or a function, without its module
	call     struct{ callee, arguments any }
	other    struct{}
)

var errPickle = errors.New("its pickle is damaged")

// machine follows a pickle's stack. After any fault, it acts as if the pickle had ended.
type machine struct {
	rest      string
	stack     []any
	marks     []int
	memo      map[int]any
	sequences []*sequence
	err       error
}

// sequencesOf returns every tuple and list in a pickle.
func sequencesOf(pickle string) ([]*sequence, error) {
	m := &machine{rest: pickle, memo: make(map[int]any)}
	for m.err == nil {
		op := m.take(1)
		if op == "." {
			return m.sequences, nil
		}
		if m.err == nil && !m.constant(op[0]) && !m.combine(op[0]) && !m.arrange(op[0]) {
			m.err = fmt.Errorf("its pickle has the instruction %q, which no schema needs", op)
		}
	}
	return nil, m.err
}

func (m *machine) take(n int) (s string) {
	if n < 0 || n > len(m.rest) {
		m.err = errPickle
		return ""
	}
	s, m.rest = m.rest[:n], m.rest[n:]
	return s
}

func (m *machine) line() string {
	return strings.TrimSuffix(m.take(strings.IndexByte(m.rest, '\n')+1), "\n")
}

func (m *machine) number(bytes int) int {
	var wide [8]byte
	copy(wide[:], m.take(bytes))
	return int(binary.LittleEndian.Uint64(wide[:]))
}

func (m *machine) decimal(s string) int {
	n, err := strconv.Atoi(strings.TrimSuffix(s, "L"))
	if err != nil {
		m.err = errPickle
	}
	return n
}

func (m *machine) push(value any) { m.stack = append(m.stack, value) }

// pop always returns n values.
func (m *machine) pop(n int) []any {
	at := len(m.stack) - n
	if at < 0 {
		m.err = errPickle
		return make([]any, n)
	}
	values := append([]any(nil), m.stack[at:]...)
	m.stack = m.stack[:at]
	return values
}

func (m *machine) popToMark() []any {
	last := len(m.marks) - 1
	if last < 0 {
		m.err = errPickle
		return nil
	}
	n := max(0, len(m.stack)-m.marks[last])
	m.marks = m.marks[:last]
	return m.pop(n)
}

func (m *machine) top() any {
	value := m.pop(1)[0]
	m.push(value)
	return value
}

// constant follows an instruction that pushes what the pickle spells out.
func (m *machine) constant(op byte) bool {
	switch op {
	case 'N':
		m.push(nil)
	case 0x88, 0x89:
		m.push(op == 0x88)
	case 'I', 'L':
		m.push(m.decimal(m.line()))
	case 'K', 'M', 'J':
		m.push(int(int32(m.number(map[byte]int{'K': 1, 'M': 2, 'J': 4}[op]))))
	case 0x8a:
		m.push(m.number(m.number(1)))
	case 'S':
		m.push(unescape(strings.Trim(m.line(), `'"`)))
	case 'V':
		m.push(unescape(m.line()))
	case 'U', 'C', 0x8c:
		m.push(m.take(m.number(1)))
	case 'T', 'B', 'X':
		m.push(m.take(m.number(4)))
	case 'F':
		m.push(other{})
		m.line()
	case 'G':
		m.push(other{})
		m.take(8)
	case '}', 0x8f:
		m.push(other{})
	case 'c':
		m.line()
		m.push(name(m.line()))
	default:
		return false
	}
	return true
}

func unescape(s string) string {
	if plain, err := strconv.Unquote(`"` + s + `"`); err == nil {
		return plain
	}
	return s
}

// combine follows an instruction that makes or fills an object.
func (m *machine) combine(op byte) bool {
	pushSequence := func(items []any) {
		m.sequences = append(m.sequences, &sequence{items})
		m.push(m.sequences[len(m.sequences)-1])
	}
	extend := func(items []any) {
		if s, ok := m.top().(*sequence); ok {
			s.items = append(s.items, items...)
		}
	}
	switch op {
	case ')', ']':
		pushSequence(nil)
	case 0x85, 0x86, 0x87:
		pushSequence(m.pop(int(op) - 0x84))
	case 't', 'l', 'd':
		pushSequence(m.popToMark())
	case 'a':
		extend(m.pop(1))
	case 'e':
		extend(m.popToMark())
	case 0x93:
		text, _ := m.pop(2)[1].(string)
		m.push(name(text))
	case 'R', 0x81:
		parts := m.pop(2)
		m.push(&call{parts[0], parts[1]})
	case 'b', '0':
		m.pop(1)
	case 's':
		m.pop(2)
	case 'u', '1', 0x90:
		m.popToMark()
	default:
		return false
	}
	return true
}

// arrange follows an instruction that marks, saves or recalls a value, or frames the pickle.
func (m *machine) arrange(op byte) bool {
	switch op {
	case 0x80:
		m.take(1)
	case 0x95:
		m.take(8)
	case '(':
		m.marks = append(m.marks, len(m.stack))
	case 'p':
		m.memo[m.decimal(m.line())] = m.top()
	case 'q':
		m.memo[m.number(1)] = m.top()
	case 'r':
		m.memo[m.number(4)] = m.top()
	case 0x94:
		m.memo[len(m.memo)] = m.top()
	case 'g':
		m.push(m.memo[m.decimal(m.line())])
	case 'h':
		m.push(m.memo[m.number(1)])
	case 'j':
		m.push(m.memo[m.number(4)])
	default:
		return false
	}
	return true
}
