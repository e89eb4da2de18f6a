// A thread's floating-point mode. Go assumes the default one, which rounds to nearest, keeps subnormals and traps
// nothing. A new thread inherits its creator's.
#ifndef YONDER_FLOAT_MODE_H
#define YONDER_FLOAT_MODE_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
enum { default_mode = 0x1f80, mode_bits = ~0x3f };
#define get_mode __builtin_ia32_stmxcsr
#define set_mode __builtin_ia32_ldmxcsr
#elif defined(__aarch64__)
enum { default_mode = 0, mode_bits = ~0 };

static inline unsigned get_mode(void)
{
	uint64_t mode;
	__asm__ volatile("mrs %0, fpcr" : "=r"(mode));
	return (unsigned)mode;
}

static inline void set_mode(unsigned mode)
{
	__asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode));
}
#else
#error "the C libraries know the floating-point modes of amd64 and arm64 only"
#endif

static inline bool is_default_mode(unsigned mode)
{
	return (mode & (unsigned)mode_bits) == default_mode;
}

#endif
