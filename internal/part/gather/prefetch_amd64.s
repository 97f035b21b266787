#include "textflag.h"

// func prefetch(b []byte)
TEXT ·prefetch(SB), NOSPLIT, $0-24
	MOVQ b_base+0(FP), AX
	MOVQ b_len+8(FP), BX
	ADDQ AX, BX
	ANDQ $~63, AX

line:
	PREFETCHNTA (AX)
	ADDQ        $64, AX
	CMPQ        AX, BX
	JB          line
	RET
