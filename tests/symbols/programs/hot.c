// One hot function, named by -DHOT, whose time is spent two inlined calls deep.

#include <time.h>

#ifndef PLACE
#define PLACE
#endif
#define INLINE static inline __attribute__((always_inline))

volatile unsigned long sink;

INLINE void innermost(void) {
  for (unsigned long i = 0; i < 500000; ++i) sink += i;  // LINE:innermost
}

INLINE void between(void) {
  innermost();  // LINE:between
}

__attribute__((noinline)) static int is_over(long milliseconds) {
  return clock() / (CLOCKS_PER_SEC / 1000) >= milliseconds;
}

PLACE __attribute__((noinline)) void HOT(long milliseconds) {
  while (!is_over(milliseconds)) between();  // LINE:hot
}
