// Two threads use different members of one cache line, as often as the argument says.
// With a second argument, the line is on the heap and they take turns on CPUs 0 and 1.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

struct stats {
  long limit;
  long produced;
  long consumed;
  char apart[104];
  long untouched;
};

// Its address is known beforehand, for breakpoints. The threads see only a pointer.
_Alignas(64) struct stats shared;
static long rounds;
static int is_pinned;

// Both begin together, or one could be done before the other starts.
static void start_on(int cpu) {
  static _Alignas(64) int arrived;
  cpu_set_t cpus = {0};
  CPU_SET(cpu, &cpus);
  if (is_pinned && sched_setaffinity(0, sizeof cpus, &cpus) != 0) abort();
  if (!is_pinned) return;
  __atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED);
  while (__atomic_load_n(&arrived, __ATOMIC_RELAXED) < 2) usleep(10);
}

__attribute__((noinline)) void produce(struct stats* stats) {
  __atomic_fetch_add(&stats->produced, 1, __ATOMIC_RELAXED);
}
__attribute__((noinline)) void consume(volatile struct stats* stats) { stats->consumed += 2; }
__attribute__((noinline)) long check(volatile struct stats* stats) { return stats->limit; }

static void* consumer(void* stats) {
  start_on(1);
  for (long left = rounds; left > 0; --left) {
    check(stats);
    consume(stats);
    __builtin_ia32_pause();  // An emulator turns to the next CPU.
  }
  return NULL;
}

int main(int argc, char** argv) {
  rounds = argc > 1 ? atol(argv[1]) : 0;
  is_pinned = argc > 2;
  struct stats* volatile stats = is_pinned ? aligned_alloc(64, 192) : &shared;
  pthread_t thread;
  pthread_create(&thread, NULL, consumer, stats);
  start_on(0);
  for (long left = rounds; left > 0; --left) {
    produce(stats);
    __builtin_ia32_pause();
  }
  return pthread_join(thread, NULL);
}
