// Loads that miss every cache, stores that all hit, and a loop with a marked register.
#include <stddef.h>
#include <time.h>

#define KEEP __attribute__((noipa))

enum { LINKS = 1 << 26, STEPS = 100000 };  // 256 MiB

unsigned links[LINKS];
volatile long hot_counter;

// A linear congruential step, which visits every link before it repeats.
KEEP void prepare(void) {
  for (unsigned i = 0; i < LINKS; i++) links[i] = (i * 1664525 + 1013904223) % LINKS;
}

KEEP unsigned chase(unsigned at) {
  for (int i = 0; i < STEPS; i++) at = links[at];
  return at;
}

KEEP void store(long mark) {
  for (int i = 0; i < 100 * STEPS; i++) hot_counter = mark;
}

int main(void) {
  prepare();
  const clock_t end = clock() + CLOCKS_PER_SEC;
  for (unsigned at = 0; clock() < end; at = chase(at)) store(0x5eed);
  return 0;
}
