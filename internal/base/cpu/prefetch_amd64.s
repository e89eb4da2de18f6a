#include "textflag.h"

TEXT ·Prefetch(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ       p+0(FP), AX
	PREFETCHT0 (AX)
	RET

TEXT ·PrefetchForWrite(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ p+0(FP), AX

	// PREFETCHW (AX), which the assembler lacks.
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08
	RET

TEXT ·Pause(SB), NOSPLIT|NOFRAME, $0-0
	PAUSE
	RET
