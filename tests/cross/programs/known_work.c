// Usage: known_work MILLIONS. Runs that many million instructions in light(), and three times as
// many in heavy(), both with known values in the registers.
#include <stdint.h>
#include <stdlib.h>

#define APART __attribute__((noipa))

// Each round takes 100 instructions. The arguments stay in their registers, and one that the
// callee saves holds the first of them.
#ifdef __aarch64__
#define ROUNDS(rounds, first)                                                      \
  __asm__ volatile("mov x19, %1; 1: .rept 98; nop; .endr; subs %0, %0, 1; b.ne 1b" \
                   : "+r"(rounds)                                                  \
                   : "r"(first)                                                    \
                   : "x19", "cc")
#else
#define ROUNDS(rounds, first)                                              \
  __asm__ volatile("mr 19, %1; mtctr %0; 1: .rept 99; nop; .endr; bdnz 1b" \
                   :                                                       \
                   : "r"(rounds), "r"(first)                               \
                   : "r19", "ctr")
#endif

#define WORKER(name)                                                                      \
  APART void name(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, \
                  long rounds) {                                                          \
    ROUNDS(rounds, a);                                                                    \
    __asm__ volatile("" : : "r"(a), "r"(b), "r"(c), "r"(d), "r"(e), "r"(f));              \
  }
WORKER(light)
WORKER(heavy)

int main(int count, char** arguments) {
  if (count != 2) return 2;
  const long rounds = atol(arguments[1]) * 10000;
  light(0x10, 0x11, 0x12, 0x13, 0x14, 0x15, rounds);
  heavy(0xfedcba9876543210, 0x21, 0x22, 0x23, 0x24, UINT64_MAX, 3 * rounds);
  return 0;
}
