// Makes every access to some pages a page fault: it opens a page for one instruction at a time.
#define _GNU_SOURCE
#include <alloca.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { kPage = 4096, kTrapFlag = 0x100, kMaxRanges = 256, kMaxOpen = 8 };

// On pages of its own, which are never closed.
static struct {
  struct {
    uintptr_t start;
    uintptr_t end;
  } ranges[kMaxRanges];
  int range_count;
  void* open[kMaxOpen];
  int open_count;
  char signal_stack[16 * kPage];
} __attribute__((aligned(kPage))) watcher;

static void on_fault(int number, siginfo_t* info, void* context) {
  (void)number;
  void* page = (void*)((uintptr_t)info->si_addr & -kPage);
  if (watcher.open_count == kMaxOpen || mprotect(page, kPage, PROT_READ | PROT_WRITE) != 0)
    __builtin_trap();
  watcher.open[watcher.open_count++] = page;
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_EFL] |= kTrapFlag;
}

static void on_step(int number, siginfo_t* info, void* context) {
  (void)number;
  (void)info;
  while (watcher.open_count > 0) mprotect(watcher.open[--watcher.open_count], kPage, PROT_NONE);
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_EFL] &= ~kTrapFlag;
}

void watch(void* start, size_t size) {
  sigaltstack(&(stack_t){.ss_sp = watcher.signal_stack, .ss_size = sizeof watcher.signal_stack},
              NULL);
  sigaction(SIGSEGV,
            &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK},
            NULL);
  sigaction(SIGTRAP,
            &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO | SA_ONSTACK},
            NULL);
  const uintptr_t first = (uintptr_t)start & -kPage;
  watcher.ranges[watcher.range_count].start = first;
  watcher.ranges[watcher.range_count++].end = (uintptr_t)start + size;
  mprotect((void*)first, (uintptr_t)start + size - first, PROT_NONE);
}

// Ends the latest watch.
void unwatch(void) {
  const int last = --watcher.range_count;
  mprotect((void*)watcher.ranges[last].start, watcher.ranges[last].end - watcher.ranges[last].start,
           PROT_READ | PROT_WRITE);
}

void unwatch_all(void) {
  while (watcher.range_count > 0) unwatch();
}

void* new_pages(size_t size) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
              0);
}

// The truth: these bytes are that member of that type. Outer members come first.
void tell(const void* start, size_t size, const char* type, const char* member) {
  dprintf(3, "%zu %zu %s %s\n", (size_t)start, size, type, member);
}

// Each call gets a part of the stack that no other has used.
uint64_t call_deeper(uint64_t (*function)(size_t), size_t argument) {
  static size_t depth;
  depth += 8 * kPage;
  char* skipped = alloca(depth);
  memset(skipped, 0, depth);
  __asm__ volatile("" : : "r"(skipped) : "memory");
  const uint64_t result = function(argument);
  __asm__ volatile("" : : "r"(skipped) : "memory");
  return result;
}

// The compiler cannot see through this.
size_t opaque(size_t number) { return number; }
