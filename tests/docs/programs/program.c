// Stands in for the programs that the docs' examples name.
#include <time.h>

volatile long sink;

__attribute__((noinline)) void lookup(long table, long key) { sink = table + key; }

int main(void) {
  for (long key = 0; key < 100; ++key) lookup(0, key);
  while (clock() < CLOCKS_PER_SEC / 50) sink = 0;  // So that a clock samples main.
  return 0;
}
