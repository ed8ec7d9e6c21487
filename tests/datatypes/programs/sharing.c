// Two threads use different members of one cache line, as often as the argument says.
#include <pthread.h>
#include <stdlib.h>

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

__attribute__((noinline)) void produce(struct stats* stats) { __atomic_fetch_add(&stats->produced, 1, __ATOMIC_RELAXED); }
__attribute__((noinline)) void consume(volatile struct stats* stats) { stats->consumed += 2; }
__attribute__((noinline)) long check(volatile struct stats* stats) { return stats->limit; }

static void* consumer(void* stats) {
  for (long left = rounds; left > 0; --left) {
    check(stats);
    consume(stats);
  }
  return NULL;
}

int main(int argc, char** argv) {
  rounds = argc > 1 ? atol(argv[1]) : 0;
  struct stats* volatile stats = argc > 2 ? aligned_alloc(64, 192) : &shared;
  pthread_t thread;
  pthread_create(&thread, NULL, consumer, stats);
  for (long left = rounds; left > 0; --left) produce(stats);
  return pthread_join(thread, NULL);
}
