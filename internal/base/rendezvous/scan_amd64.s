//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Each scan keeps the least and second least rough value of each lane in registers 0 and 1.
// Register 2 has the value in hand, and 3 and 4 are scratch. SI is the block, and CX counts.
//
//	 5      zero, for AVX2
//	 6, 7   the two multipliers with their halves swapped, for AVX2
//	 8      the key
//	 9      SplitMix64's increment
//	10, 11  its two multipliers
//	12      the 31 bits that a draw takes in a float64
//	13      1.0
//	14      all bits but the index

DATA constants<>+0(SB)/8, $0x9e3779b97f4a7c15
DATA constants<>+8(SB)/8, $0xbf58476d1ce4e5b9
DATA constants<>+16(SB)/8, $0x94d049bb133111eb
DATA constants<>+24(SB)/8, $(((1<<52)-1) & ~const_indexMask)
DATA constants<>+32(SB)/8, $const_fillerScore
DATA constants<>+40(SB)/8, $const_one
DATA constants<>+48(SB)/8, $~const_indexMask
GLOBL constants<>(SB), RODATA|NOPTR, $56

#define BEGIN(r0, r1, r8, r9, r10, r11, r12) \
	MOVQ         blocks_base+0(FP), SI;  \
	MOVQ         blocks_len+8(FP), CX;   \
	VPBROADCASTQ key+24(FP), r8;         \
	VPBROADCASTQ constants<>+0(SB), r9;  \
	VPBROADCASTQ constants<>+8(SB), r10; \
	VPBROADCASTQ constants<>+16(SB), r11; \
	VPBROADCASTQ constants<>+24(SB), r12; \
	VPBROADCASTQ constants<>+32(SB), r0; \
	VMOVAPD      r0, r1

#define BEGIN_SCORES(r13, r14) \
	VPBROADCASTQ constants<>+40(SB), r13; \
	VPBROADCASTQ constants<>+48(SB), r14

// KEEP puts x in its place among the least and the second least.
#define KEEP(x, least, second, t) \
	VMAXPD x, least, t;     \
	VMINPD x, least, least; \
	VMINPD t, second, second

#define NEXT_BLOCK \
	ADDQ $block__size, SI; \
	DECQ CX;               \
	JNZ  loop

// FOLD merges the pairs of the upper lanes, in 2 and 3, into those of the lower.
#define FOLD(r0, r1, r2, r3) \
	VMINPD r3, r1, r1; \
	KEEP(r2, r0, r1, r3)

#define END_256 \
	VEXTRACTF128 $1, Y0, X2;    \
	VEXTRACTF128 $1, Y1, X3;    \
	FOLD(X0, X1, X2, X3);       \
	VUNPCKHPD    X0, X0, X2;    \
	VUNPCKHPD    X1, X1, X3;    \
	FOLD(X0, X1, X2, X3);       \
	VMOVQ        X0, first+32(FP);  \
	VMOVQ        X1, second+40(FP); \
	VZEROUPPER

#define END_512 \
	VEXTRACTF64X4 $1, Z0, Y2; \
	VEXTRACTF64X4 $1, Z1, Y3; \
	FOLD(Y0, Y1, Y2, Y3);     \
	END_256

// DRAW_512 is mix.HashTop(key^seed), for eight nodes.
#define DRAW_512 \
	VPXORQ  block_seeds(SI), Z8, Z2; \
	VPADDQ  Z9, Z2, Z2;              \
	VPSRLQ  $30, Z2, Z3;             \
	VPXORQ  Z3, Z2, Z2;              \
	VPMULLQ Z10, Z2, Z2;             \
	VPSRLQ  $27, Z2, Z3;             \
	VPXORQ  Z3, Z2, Z2;              \
	VPMULLQ Z11, Z2, Z2

// MASK_OR is Z2 = Z2&mask | bits.
#define MASK_OR(mask, bits) VPTERNLOGQ $0xea, bits, mask, Z2

// The rough values of drawsAVX512 are uint64s, so register 12 has a draw's top 31 bits.

#define KEEP_UINT64 \
	VPMAXUQ Z2, Z0, Z3; \
	VPMINUQ Z2, Z0, Z0; \
	VPMINUQ Z3, Z1, Z1

#define FOLD_UINT64(lanes) \
	VALIGNQ lanes, Z0, Z0, Z2; \
	VALIGNQ lanes, Z1, Z1, Z3; \
	VPMINUQ Z3, Z1, Z1;        \
	KEEP_UINT64

// func drawsAVX512(blocks []block, key uint64) (first, second uint64)
TEXT ·drawsAVX512(SB), NOSPLIT, $0-48
	BEGIN(Z0, Z1, Z8, Z9, Z10, Z11, Z12)
	VPSLLQ     $12, Z12, Z12
	VPTERNLOGQ $0xff, Z0, Z0, Z0 // all ones
	VMOVAPD    Z0, Z1

loop:
	DRAW_512
	MASK_OR(Z12, block_tags(SI))
	KEEP_UINT64
	NEXT_BLOCK

	FOLD_UINT64($4)
	FOLD_UINT64($2)
	FOLD_UINT64($1)
	VMOVQ X0, first+32(FP)
	VMOVQ X1, second+40(FP)
	VZEROUPPER
	RET

// With v = 1+u, the rough score (u + u*u/2) / weight is (v*v - 1) * scale.

// func scoresAVX512(blocks []block, key uint64) (first, second uint64)
TEXT ·scoresAVX512(SB), NOSPLIT, $0-48
	BEGIN(Z0, Z1, Z8, Z9, Z10, Z11, Z12)
	BEGIN_SCORES(Z13, Z14)

loop:
	DRAW_512
	VPSRLQ $12, Z2, Z2
	MASK_OR(Z12, Z13)
	VFMSUB213PD Z13, Z2, Z2
	VMULPD      block_scales(SI), Z2, Z2
	MASK_OR(Z14, block_tags(SI))
	KEEP(Z2, Z0, Z1, Z3)
	NEXT_BLOCK
	END_512
	RET

// AVX2 multiplies only 32 bits by 32. A product's low 64 bits are those of the two low halves,
// with the two products of a low and a high half added to its top. The low half of each lane
// of Y3 is then rubbish.
#define CROSS_PRODUCTS(x, bySwapped) \
	VPMULLD bySwapped, x, Y3; \
	VPSHUFD $0xb1, Y3, Y4;    \
	VPADDD  Y4, Y3, Y3

#define BEGIN_256 \
	BEGIN(Y0, Y1, Y8, Y9, Y10, Y11, Y12); \
	VPXOR   Y5, Y5, Y5;     \
	VPSHUFD $0xb1, Y10, Y6; \
	VPSHUFD $0xb1, Y11, Y7

// MIX_256 is mix.HashTop(key^seed) up to its last multiplication, for four nodes.
#define MIX_256(at, x) \
	VPXOR    (block_seeds+at)(SI), Y8, x; \
	VPADDQ   Y9, x, x;                    \
	VPSRLQ   $30, x, Y3;                  \
	VPXOR    Y3, x, x;                    \
	CROSS_PRODUCTS(x, Y6);                \
	VPMULUDQ Y10, x, x;                   \
	VPBLENDD $0x55, Y5, Y3, Y3;           \
	VPADDD   Y3, x, x;                    \
	VPSRLQ   $27, x, Y3;                  \
	VPXOR    Y3, x, x

#define SCORE_256(at) \
	MIX_256(at, Y2);                           \
	CROSS_PRODUCTS(Y2, Y7);                    \
	VPMULUDQ    Y11, Y2, Y2;                   \
	VPADDD      Y3, Y2, Y2;                    \
	VPSRLQ      $12, Y2, Y2;                   \
	VPAND       Y12, Y2, Y2;                   \
	VPOR        Y13, Y2, Y2;                   \
	VFMSUB213PD Y13, Y2, Y2;                   \
	VMULPD      (block_scales+at)(SI), Y2, Y2; \
	VPAND       Y14, Y2, Y2;                   \
	VPOR        (block_tags+at)(SI), Y2, Y2;   \
	KEEP(Y2, Y0, Y1, Y3)

// func scoresAVX2(blocks []block, key uint64) (first, second uint64)
TEXT ·scoresAVX2(SB), NOSPLIT, $0-48
	BEGIN_256
	BEGIN_SCORES(Y13, Y14)

loop:
	SCORE_256(0)
	SCORE_256(32)
	NEXT_BLOCK
	END_256
	RET

// drawsAVX2 needs only the top half of each draw. So from the last multiplication on it has all eight
// nodes in one register, and its rough values are uint32s. Register 12 has the bits of the index.

#define LOW_HALVES $0x88
#define HIGH_HALVES $0xdd

#define KEEP_UINT32 \
	VPMAXUD Y2, Y0, Y3; \
	VPMINUD Y2, Y0, Y0; \
	VPMINUD Y3, Y1, Y1

#define FOLD_UINT32(SHUFFLE, order) \
	SHUFFLE order, Y0, Y2; \
	SHUFFLE order, Y1, Y3; \
	VPMINUD Y3, Y1, Y1;    \
	KEEP_UINT32

// func drawsAVX2(blocks []block, key uint64, indexes uint32) (first, second uint32)
TEXT ·drawsAVX2(SB), NOSPLIT, $0-48
	BEGIN_256
	VBROADCASTSS indexes+32(FP), Y12
	VPCMPEQD     Y0, Y0, Y0
	VPCMPEQD     Y1, Y1, Y1
	VPSHUFD      $0x00, Y11, Y11 // the multiplier's low half in every lane
	VPSHUFD      $0x00, Y7, Y7   // and its high half

loop:
	MIX_256(0, Y13)
	MIX_256(32, Y14)
	VSHUFPS  LOW_HALVES, Y14, Y13, Y3
	VSHUFPS  HIGH_HALVES, Y14, Y13, Y4
	VPMULUDQ Y11, Y13, Y13
	VPMULUDQ Y11, Y14, Y14
	VPMULLD  Y7, Y3, Y3
	VPMULLD  Y11, Y4, Y4
	VSHUFPS  HIGH_HALVES, Y14, Y13, Y2
	VPADDD   Y4, Y3, Y3
	VPADDD   Y3, Y2, Y2
	VPANDN   Y2, Y12, Y2
	VMOVUPS  block_tags(SI), Y3
	VSHUFPS  LOW_HALVES, (block_tags+32)(SI), Y3, Y3
	VPOR     Y3, Y2, Y2
	KEEP_UINT32
	NEXT_BLOCK

	FOLD_UINT32(VPERMQ, $0x4e)
	FOLD_UINT32(VPSHUFD, $0x4e)
	FOLD_UINT32(VPSHUFD, $0xb1)
	VMOVSS X0, first+40(FP)
	VMOVSS X1, second+44(FP)
	VZEROUPPER
	RET
