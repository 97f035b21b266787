package petastorm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The values in a pickle, besides strings, ints and nil. Names are never looked up and calls are never
// made, so reading a pickle runs no code.
type (
	sequence struct{ items []any } // a tuple or a list
	name     string                // of a class or a function, without its module
	call     struct{ callee, arguments any }
)

var errPickle = errors.New("its pickle is damaged")

// unpickler is a pickle's stack machine. It stops at its first error.
type unpickler struct {
	rest      string
	stack     []any
	marks     []int
	memo      map[int]any
	sequences []*sequence
	err       error
}

// sequencesOf returns every tuple and list in a pickle.
func sequencesOf(pickle string) ([]*sequence, error) {
	m := &unpickler{rest: pickle, memo: make(map[int]any)}
	for m.err == nil {
		if op := m.take(1); op == "." {
			return m.sequences, nil
		} else if m.err == nil {
			m.step(op[0])
		}
	}
	return nil, m.err
}

func (m *unpickler) take(n int) (s string) {
	if n < 0 || n > len(m.rest) {
		m.err = errPickle
		return ""
	}
	s, m.rest = m.rest[:n], m.rest[n:]
	return s
}

func (m *unpickler) line() string {
	return strings.TrimSuffix(m.take(strings.IndexByte(m.rest, '\n')+1), "\n")
}

func (m *unpickler) number(bytes int) int {
	var wide [8]byte
	copy(wide[:], m.take(bytes))
	return int(binary.LittleEndian.Uint64(wide[:]))
}

func (m *unpickler) push(value any) { m.stack = append(m.stack, value) }

// pop always returns n values.
func (m *unpickler) pop(n int) []any {
	at := len(m.stack) - n
	if at < 0 {
		m.err = errPickle
		return make([]any, n)
	}
	values := slices.Clone(m.stack[at:])
	m.stack = m.stack[:at]
	return values
}

func (m *unpickler) popToMark() []any {
	last := len(m.marks) - 1
	if last < 0 {
		m.err = errPickle
		return nil
	}
	n := max(0, len(m.stack)-m.marks[last])
	m.marks = m.marks[:last]
	return m.pop(n)
}

func (m *unpickler) top() any {
	value := m.pop(1)[0]
	m.push(value)
	return value
}

func (m *unpickler) pushSequence(items []any) {
	s := &sequence{items}
	m.sequences = append(m.sequences, s)
	m.push(s)
}

func (m *unpickler) extend(items []any) {
	if s, ok := m.top().(*sequence); ok {
		s.items = append(s.items, items...)
	}
}

// argumentBytes holds the size of an instruction's binary argument.
var argumentBytes = map[byte]int{
	'K': 1, 0x8a: 1, 'U': 1, 'C': 1, 0x8c: 1, 'q': 1, 'h': 1, 0x80: 1, 'M': 2,
	'J': 4, 'T': 4, 'B': 4, 'X': 4, 'r': 4, 'j': 4, 'G': 8, 0x95: 8,
}

// step runs one instruction. Python's pickletools describes them. A value that no schema needs becomes nil.
func (m *unpickler) step(op byte) {
	n := m.number(argumentBytes[op])
	if strings.IndexByte("ILpg", op) >= 0 { // the argument is a line
		var err error
		if n, err = strconv.Atoi(strings.TrimSuffix(m.line(), "L")); err != nil {
			m.err = errPickle
		}
	}
	switch op {
	case 0x80, 0x95: // PROTO, FRAME
	case 'N', 0x88, 0x89, 'G', '}', 0x8f: // None, bools, floats, dicts and sets
		m.push(nil)
	case 'F':
		m.line()
		m.push(nil)
	case 'I', 'L':
		m.push(n)
	case 'K', 'M', 'J':
		m.push(int(int32(n)))
	case 0x8a: // LONG1
		m.push(m.number(n))
	case 'S':
		m.push(unescape(strings.Trim(m.line(), `'"`)))
	case 'V':
		m.push(unescape(m.line()))
	case 'U', 'C', 0x8c, 'T', 'B', 'X': // strings and bytes
		m.push(m.take(n))
	case 'c': // GLOBAL
		m.line()
		m.push(name(m.line()))
	case 0x93: // STACK_GLOBAL
		text, _ := m.pop(2)[1].(string)
		m.push(name(text))
	case '(':
		m.marks = append(m.marks, len(m.stack))
	case ')', ']':
		m.pushSequence(nil)
	case 0x85, 0x86, 0x87: // tuples of 1, 2 and 3
		m.pushSequence(m.pop(int(op) - 0x84))
	case 't', 'l', 'd':
		m.pushSequence(m.popToMark())
	case 'a':
		m.extend(m.pop(1))
	case 'e':
		m.extend(m.popToMark())
	case 'R', 0x81: // REDUCE, NEWOBJ
		parts := m.pop(2)
		m.push(&call{parts[0], parts[1]})
	case 'b', '0':
		m.pop(1)
	case 's':
		m.pop(2)
	case 'u', '1', 0x90:
		m.popToMark()
	case 'p', 'q', 'r': // PUT
		m.memo[n] = m.top()
	case 0x94: // MEMOIZE
		m.memo[len(m.memo)] = m.top()
	case 'g', 'h', 'j': // GET
		m.push(m.memo[n])
	default:
		m.err = fmt.Errorf("its pickle has the instruction %q, which no schema needs", []byte{op})
	}
}

func unescape(s string) string {
	if plain, err := strconv.Unquote(`"` + s + `"`); err == nil {
		return plain
	}
	return s
}
