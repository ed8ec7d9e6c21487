// Two threads of one name. The first divides for as long as argv[1] says, in ms of CPU time; when
// it has ended, the second collects for argv[2], after argv[3]. The tests know the lines' numbers.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink = 12345;
static long milliseconds;

static int has_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (now.tv_sec * 1000) + (now.tv_nsec / 1000000) < milliseconds;
}

__attribute__((noinline)) void* divide(void* unused) {
  while (has_time()) {
    for (unsigned long i = 1; i < 100000; ++i) sink = ~sink / i;  // The hot line.
  }
  return unused;
}

__attribute__((noinline)) void* collect(void* unused) {
  while (has_time()) {
    for (unsigned long i = 1; i < 100000; ++i) sink += i;
  }
  return unused;
}

int main(int argc, char** argv) {
  for (int i = 0; i < 2 && argc > 3; ++i) {
    milliseconds = atol(argv[1 + i]);
    pthread_t thread;
    pthread_create(&thread, NULL, i == 0 ? divide : collect, NULL);
    pthread_join(thread, NULL);
    nanosleep(&(struct timespec){.tv_nsec = i == 0 ? atol(argv[3]) * 1000000 : 0}, NULL);
  }
  return 0;
}
