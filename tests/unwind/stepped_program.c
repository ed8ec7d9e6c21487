// Passes once through everything that makes unwinding hard.
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile int sink;

APART void touch(volatile char* memory) { *memory = 1; }

APART void variable_frame(int size) {
  touch(alloca(size));
  ++sink;
}

APART void realigned_frame(int size) {
  _Alignas(128) char aligned[128];
  touch(aligned);
  touch(alloca(size));
  ++sink;
}

APART void large_frame(void) {
  char large[40000];
  touch(large);
  ++sink;
}

APART static int compare(const void* left, const void* right) {
  return *(const int*)left - *(const int*)right;
}

APART __attribute__((noreturn)) void leave(void) { exit(0); }

APART void ends_in_a_call(void) {
  large_frame();
  leave();
}

int main(int count, char** arguments) {
  int numbers[] = {3, 1, 2};
  struct timespec now;
  (void)arguments;
  variable_frame(count * 100);
  realigned_frame(count * 100);
  qsort(numbers, 3, sizeof numbers[0], compare);
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  ends_in_a_call();
}
