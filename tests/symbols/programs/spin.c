// spin MODE MILLISECONDS: says "ready", then uses that much CPU time in the way that MODE names.

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

void HOT(long milliseconds);

long table_in_data[512] = {1};
static volatile char buffer_in_bss[1 << 20];
static long limit;

static int running(void) { return clock() / (CLOCKS_PER_SEC / 1000) < limit; }

static void* worker(void* unused) {
  HOT(limit);
  exit(0);
  return unused;
}

__attribute__((noinline)) void read_clock(void) {
  struct timespec now;
  while (running()) {
    for (int i = 0; i < 10000; ++i) clock_gettime(CLOCK_MONOTONIC, &now);
  }
}

static void call_kernel(void) {
  while (running()) {
    for (int i = 0; i < 1000; ++i) getppid();
  }
}

static void run_from_memfd(char* milliseconds) {
  const int copy = memfd_create("copy", 0);
  sendfile(copy, open("/proc/self/exe", O_RDONLY), NULL, 1 << 30);
  fexecve(copy, (char*[]){"spin", "hot", milliseconds, NULL}, environ);
  exit(1);
}

// Generates a loop that counts its argument down, and announces it as JIT compilers do.
static void run_generated_code(void) {
#ifdef __aarch64__
  const unsigned code[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#else
  const unsigned char code[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#endif
  char* page =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(page, code, sizeof code);
  __builtin___clear_cache(page, page + sizeof code);
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE* map = fopen(path, "w");
  fprintf(map, "%lx 1000 replaced\n%lx %zx generated loop\n", (long)page, (long)page, sizeof code);
  fclose(map);
  while (running()) ((void (*)(long))page)(1000000);
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const char* mode = arguments[1];
  limit = atol(arguments[2]);
  if (strcmp(mode, "memfd") == 0) run_from_memfd(arguments[2]);
  puts("ready");
  fflush(stdout);
  if (strcmp(mode, "hot") == 0) HOT(limit);
  if (strcmp(mode, "clock") == 0) read_clock();
  if (strcmp(mode, "kernel") == 0) call_kernel();
  if (strcmp(mode, "jit") == 0) run_generated_code();
  if (strcmp(mode, "touch") == 0) {
    for (size_t i = 0; i < sizeof buffer_in_bss; i += 4096) buffer_in_bss[i] = 1;
  }
  if (strcmp(mode, "orphan") == 0) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_exit(NULL);
  }
  return 0;
}
