// Each step has one right answer.
//   places STEP
#define _GNU_SOURCE
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))

enum { PAGE = 4096, PAGES = 20, SIZE = PAGES * PAGE };
volatile long watched;
static volatile long sink;

KEEP void touch(const volatile char* memory) {
  for (long i = 0; i < PAGES; ++i) sink += memory[i * PAGE];
}

static char* map(void* place, int fd) {
  return mmap(place, SIZE, PROT_READ,
              MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0) | (place ? MAP_FIXED : 0), fd, 0);
}

static int file(const char* name) {
  const int fd = memfd_create(name, 0);
  return ftruncate(fd, SIZE) == 0 ? fd : -1;
}

static void memory(void) {
  touch((char*)sbrk(SIZE + PAGE) + PAGE);
  char* place = map(NULL, file("first"));
  touch(place);
  touch(map(place, file("second")));
  touch(mremap(map(NULL, -1), SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, place));
  touch(mremap(map(NULL, file("moved")), SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, place));
}

static inline __attribute__((always_inline)) void writer(long value) { watched = value; }

KEEP void writes(void) {
  for (long i = 0; i < 100; ++i) {
    writer(i);
    sink += i;
  }
}

static sigjmp_buf recovery;
static void recover(int number) { siglongjmp(recovery, number); }

static void null(void) {
  signal(SIGSEGV, recover);
  if (sigsetjmp(recovery, 1) == 0) touch((char*)sink);
}

static void calls(void) {
  for (int i = 0; i < 100; ++i) sink += getppid();
  usleep(1000);
}

int main(int count, char** arguments) {
  const char* step = count > 1 ? arguments[1] : "";
  if (strcmp(step, "memory") == 0) memory();
  if (strcmp(step, "writes") == 0) writes();
  if (strcmp(step, "null") == 0) null();
  if (strcmp(step, "calls") == 0) calls();
  return 0;
}
