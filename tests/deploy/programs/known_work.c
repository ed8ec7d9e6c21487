// Does a known amount of each thing that queries.toml looks for, as an ordinary user.
//   known_work          touches 20 pages and ends
//   known_work all      also all the rest; then closes its stdout, and waits
//   known_work stay     touches them, and waits for a signal
//   known_work idle     only waits
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <time.h>
#include <unistd.h>

enum { PAGES = 20, CALLS = 100, SLEEPS = 10, USER = 4321 };

// It needs no relocation, so a copy of its section is generated code.
__attribute__((noipa, section("movable"))) void touch(volatile char* page) { *page = 1; }
extern const char code_start[] __asm__("__start_movable");
extern const char code_end[] __asm__("__stop_movable");

__attribute__((noipa)) void probed(int value) { STAP_PROBE1(known, hit, value); }

__attribute__((noipa)) void spin_in_c(void) {
  while (clock() < CLOCKS_PER_SEC / 2) {
    for (volatile int i = 0; i < 100000; ++i) continue;
  }
}

static char* fresh_page(void) {
  static char* next = (char*)0x200000000000;
  next += getpagesize();
  return mmap(next, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

static int touch_from_generated_code(void) {
  const size_t size = code_end - code_start;
  char* code =
      mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, code_start, size);
  __builtin___clear_cache(code, code + size);
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  const int map = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (dprintf(map, "%lx %zx generated_touch\n", (unsigned long)code, size) < 0) return 1;
  for (int i = 0; i < PAGES; ++i) ((void (*)(char*))code)(fresh_page());
  return 0;
}

static void end(int signal) { _exit(signal == SIGTERM ? 0 : 1); }

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  if (setresuid(USER, USER, USER) != 0) return 1;
  signal(SIGTERM, end);  // The first process of a container would ignore it.
  if (strcmp(mode, "idle") == 0) pause();
  for (int i = 0; i < PAGES; ++i) touch(fresh_page());
  if (strcmp(mode, "stay") == 0) pause();
  if (strcmp(mode, "all") != 0) return 0;

  if (touch_from_generated_code() != 0) return 1;
  const int zeros = open("/dev/zero", O_RDONLY);
  for (int i = 0; i < PAGES; ++i) {
    if (read(zeros, fresh_page(), 1) != 1) return 1;
  }
  for (int i = 0; i < CALLS; ++i) {
    probed(42);
    getppid();
  }
  for (int i = 0; i < SLEEPS; ++i) usleep(50000);
  spin_in_c();
  close(STDOUT_FILENO);
  return pause();
}
