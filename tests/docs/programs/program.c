// Stands in for the programs that the docs' examples name.
volatile long sink;

__attribute__((noinline)) void lookup(long table, long key) { sink = table + key; }

int main(void) {
  for (long key = 0; key < 100; ++key) lookup(0, key);
  return 0;
}
