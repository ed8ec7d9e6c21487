// spinner MILLISECONDS CPU: spins on the time-stamp counter under generated call chains, and prints
// the median length of its interruptions in nanoseconds, and their number. With a third
// argument it then interrupts its parent and stays, for a profiler that needs it alive for names.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

enum {
  CHAINS = 300,
  SHORTEST = 12,
  LONGEST = 44,
  FUNCTIONS = 1200
};  // main and libc add 4 frames.
enum { GAP_TICKS = 3000, TICKS_PER_CHAIN = 400000, TICKS_PER_BIN = 8, BINS = 1 << 15 };

typedef void Link(const uint16_t* rest);
static Link* const kLinks[FUNCTIONS + 1];
static uint32_t histogram[BINS];

__attribute__((noinline)) static void spin(const uint16_t* rest) {
  (void)rest;
  uint64_t last = __rdtsc();
  for (const uint64_t end = last + TICKS_PER_CHAIN; last < end;) {
    const uint64_t now = __rdtsc();
    const uint64_t gap = now - last;
    last = now;
    if (gap > GAP_TICKS && gap / TICKS_PER_BIN < BINS) {
      ++histogram[gap / TICKS_PER_BIN];
      last = __rdtsc();
    }
  }
}

// Frames of 32 to 300 bytes.
#define LINK(a, b, c)                                                          \
  __attribute__((noinline)) static void link_##a##b##c(const uint16_t* rest) { \
    volatile uint8_t locals[16 + ((a) * 100 + (b) * 10 + (c)) * 37 % 265];     \
    locals[0] = (a);                                                           \
    kLinks[*rest](rest + 1);                                                   \
    locals[1] = locals[0] + (b) * 10 + (c);                                    \
  }
#define NAME(a, b, c) link_##a##b##c,
// clang-format off
#define TEN(X, a, b) X(a, b, 0) X(a, b, 1) X(a, b, 2) X(a, b, 3) X(a, b, 4) \
                     X(a, b, 5) X(a, b, 6) X(a, b, 7) X(a, b, 8) X(a, b, 9)
#define HUNDRED(X, a) TEN(X, a, 0) TEN(X, a, 1) TEN(X, a, 2) TEN(X, a, 3) TEN(X, a, 4) \
                      TEN(X, a, 5) TEN(X, a, 6) TEN(X, a, 7) TEN(X, a, 8) TEN(X, a, 9)
#define ALL(X) HUNDRED(X, 0) HUNDRED(X, 1) HUNDRED(X, 2) HUNDRED(X, 3) HUNDRED(X, 4) HUNDRED(X, 5) \
               HUNDRED(X, 6) HUNDRED(X, 7) HUNDRED(X, 8) HUNDRED(X, 9) HUNDRED(X, 10) HUNDRED(X, 11)
// clang-format on
ALL(LINK)
static Link* const kLinks[FUNCTIONS + 1] = {ALL(NAME) spin};

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(atoi(argv[2]), &cpus);
  sched_setaffinity(0, sizeof cpus, &cpus);

  static uint16_t chains[CHAINS][LONGEST + 1];
  srand(1);
  for (int chain = 0; chain < CHAINS; ++chain) {
    const int length = SHORTEST + rand() % (LONGEST - SHORTEST + 1);
    for (int i = 0; i < length; ++i) chains[chain][i] = rand() % FUNCTIONS;
    chains[chain][length] = FUNCTIONS;
  }

  const double start = seconds();
  const uint64_t first_tick = __rdtsc();
  double elapsed = 0;
  while (elapsed < atof(argv[1]) / 1000) {
    for (int i = 0; i < 100; ++i) {
      const uint16_t* chain = chains[rand() % CHAINS];
      kLinks[*chain](chain + 1);
    }
    elapsed = seconds() - start;
  }
  const double tick_ns = elapsed * 1e9 / (double)(__rdtsc() - first_tick);

  uint64_t count = 0;
  for (int bin = 0; bin < BINS; ++bin) count += histogram[bin];
  int median = 0;
  for (uint64_t below = histogram[0]; below < count / 2; below += histogram[median]) ++median;
  printf("spinner: %.1f %lu\n", median * TICKS_PER_BIN * tick_ns, count);
  fflush(stdout);
  if (argc > 3 && kill(getppid(), SIGINT) == 0) pause();
  return 0;
}
