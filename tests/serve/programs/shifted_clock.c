// For LD_PRELOAD: Unix time is ahead by as many seconds as the file $CLOCK_SHIFT has bytes.
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec* time) {
  const int result = (int)syscall(SYS_clock_gettime, clock, time);
  const char* path = getenv("CLOCK_SHIFT");
  struct stat file;
  if (clock == CLOCK_REALTIME && path != NULL && stat(path, &file) == 0)
    time->tv_sec += file.st_size;
  return result;
}
