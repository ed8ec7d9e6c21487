// Loops with known vector registers.
//   simd_loops LOOP MILLISECONDS    of CPU time; LOOP is one of the names in main.
#include <immintrin.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LOOP __attribute__((noinline)) void

enum { ROUNDS = 200000, CALLS = 2000 };

// Each of these keeps one count in r12 and in every lane of a register. r12 goes first.
static const uint64_t ones[8] = {1, 1, 1, 1, 1, 1, 1, 1};
#define COUNT(setup, step, ...)                                                  \
  asm volatile("xor %%r12d, %%r12d;" setup                                       \
               "; mov $1, %%r13d;"                                               \
               "1: inc %%r12;" step "; cmp %1, %%r12; jb 1b; xor %%r13d, %%r13d" \
               :                                                                 \
               : "m"(ones), "i"(ROUNDS)                                          \
               : "r12", "r13", "cc", __VA_ARGS__)

LOOP count_xmm(void) {
  COUNT("pxor %%xmm9, %%xmm9; movdqu %0, %%xmm1", "paddq %%xmm1, %%xmm9", "xmm1", "xmm9");
}
__attribute__((target("avx2"))) LOOP count_ymm(void) {
  COUNT("vpxor %%ymm9, %%ymm9, %%ymm9", "vpaddq %0, %%ymm9, %%ymm9", "xmm9");
}
__attribute__((target("avx512f"))) LOOP count_zmm(void) {
  COUNT("vpxorq %%zmm9, %%zmm9, %%zmm9", "vpaddq %0, %%zmm9, %%zmm9", "xmm9");
}
__attribute__((target("avx512f"))) LOOP count_zmm16(void) {
  COUNT("vpxorq %%zmm21, %%zmm21, %%zmm21", "vpaddq %0, %%zmm21, %%zmm21", "xmm21");
}
__attribute__((target("avx512bw"))) LOOP count_mask(void) {
  COUNT("kxorq %%k5, %%k5, %%k5", "kmovq %%r12, %%k5", "k5");
}

// The upper half of ymm9 is all ones for a while, so that the kernel saves that, and then in its
// initial state, which the kernel does not write. r13 tells which.
__attribute__((target("avx2"))) LOOP clear_upper(void) {
  asm volatile(
      "vpcmpeqd %%ymm9, %%ymm9, %%ymm9; mov $1, %%r13d; mov %0, %%ecx; 1: dec %%ecx; jnz 1b;"
      "xor %%r13d, %%r13d; vzeroupper; mov $2, %%r13d; mov %0, %%ecx; 2: dec %%ecx; jnz 2b;"
      "xor %%r13d, %%r13d" ::"i"(50 * ROUNDS)
      : "rcx", "r13", "cc", "xmm9");
}

#define SCALE(name, start)                                                       \
  LOOP name(void) {                                                              \
    asm volatile(                                                                \
        "movups %0, %%xmm2; movups %1, %%xmm3; mov %2, %%ecx;"                   \
        "1: mulps %%xmm3, %%xmm2; dec %%ecx; jnz 1b; pxor %%xmm2, %%xmm2" ::"m"( \
            (__m128){1.5F, 1.5F, start, 1.5F}),                                  \
        "m"((__m128){1, 1, 1, 1}), "i"(ROUNDS)                                   \
        : "rcx", "cc", "xmm2", "xmm3");                                          \
  }
SCALE(scale_healthy, 0.25F)
SCALE(scale_decayed, 1e-40F)

#define MASKED(name, mask)                                                         \
  __attribute__((target("avx512f"))) LOOP name(void) {                             \
    asm volatile(                                                                  \
        "mov %0, %%ecx; kmovw %%ecx, %%k1; mov %1, %%ecx;"                         \
        "1: vaddps %%zmm0, %%zmm0, %%zmm0%{%%k1%}; dec %%ecx; jnz 1b" ::"i"(mask), \
        "i"(ROUNDS)                                                                \
        : "rcx", "cc", "xmm0", "k1");                                              \
  }
MASKED(add_full, 0xffff)
MASKED(add_half, 0x5555)

static void scale_both(void) {
  scale_healthy();
  scale_decayed();
}
static void add_both(void) {
  add_full();
  add_half();
  scale_healthy();
}

// Entries for probes. The kernel emulates a push, and single-steps a copy of most other things.
asm(".text; .globl takes_push, takes_step, takes_relative; .type takes_relative, @function;"
    ".type takes_push, @function; .type takes_step, "
    "@function;"
    "takes_push: push %rbp; pxor %xmm0, %xmm0; pop %rbp; ret; .size takes_push, . - takes_push;"
    "takes_relative: movsd ones(%rip), %xmm0; ret; .size takes_relative, . - takes_relative;"
    "takes_step: pxor %xmm0, %xmm0; ret; .size takes_step, . - takes_step");
void takes_push(double argument);
void takes_step(double argument, double second);
void takes_relative(double argument);

static void call_with_floats(void) {
  for (int i = 0; i < CALLS; ++i) {
    takes_push(i % 4 == 0 ? -0.5 : 2.25);
    takes_step(i % 4 == 0 ? -0.5 : 2.25, i == 7 ? 1.12 : 1);
    takes_relative(i % 4 == 0 ? -0.5 : 2.25);
  }
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)(void);
  } loops[] = {{"xmm", count_xmm},     {"ymm", count_ymm},   {"zmm", count_zmm},
               {"zmm16", count_zmm16}, {"mask", count_mask}, {"clear", clear_upper},
               {"scale", scale_both},  {"masked", add_both}, {"calls", call_with_floats}};
  for (size_t i = 0; argc == 3 && i < sizeof loops / sizeof loops[0]; ++i) {
    if (strcmp(argv[1], loops[i].name) != 0) continue;
    do {
      loops[i].run();
    } while (clock() < atol(argv[2]) * (CLOCKS_PER_SEC / 1000));
    return 0;
  }
  fputs("usage: simd_loops LOOP MILLISECONDS\n", stderr);
  return 2;
}
