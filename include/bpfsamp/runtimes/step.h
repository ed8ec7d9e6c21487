// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The steps through a runtime's frames are compiled for the kernel and for userspace.
#pragma once

#ifdef __bpf__
#define STEP_INLINE static inline __attribute__((always_inline))
// Keeps a mask that the verifier needs, or arithmetic that the compiler would make a branch of.
#define STEP_OPAQUE(variable) asm volatile("" : "+r"(variable))
#else
#define STEP_INLINE inline
#define STEP_OPAQUE(variable) static_cast<void>(variable)
#endif
