#include "textflag.h"

// func copyLines(dst, src, next []byte) (left int)
TEXT ·copyLines(SB), NOSPLIT, $0-80
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	MOVQ next_base+48(FP), AX
	MOVQ next_len+56(FP), BX
	ADDQ AX, BX
	ANDQ $~63, AX

line:
	CMPQ AX, BX
	JAE  rest
	PREFETCHNTA (AX)
	ADDQ $64, AX
	CMPQ CX, $64
	JB   line
	MOVOU (SI), X0
	MOVOU 16(SI), X1
	MOVOU 32(SI), X2
	MOVOU 48(SI), X3
	MOVOU X0, (DI)
	MOVOU X1, 16(DI)
	MOVOU X2, 32(DI)
	MOVOU X3, 48(DI)
	ADDQ $64, SI
	ADDQ $64, DI
	SUBQ $64, CX
	JMP  line

rest:
	MOVQ CX, left+72(FP)
	RET
