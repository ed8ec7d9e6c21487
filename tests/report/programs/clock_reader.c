// Passes the Unix time in microseconds to tell(), every two milliseconds for a second.
#include <time.h>

static volatile long sink;

__attribute__((noinline)) void tell(long microseconds) { sink = microseconds; }

int main(void) {
  for (int i = 0; i < 500; ++i) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    tell((now.tv_sec * 1000000) + (now.tv_nsec / 1000));
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
  }
  return 0;
}
