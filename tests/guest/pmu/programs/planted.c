// Work whose every load is known: planted STEP...
// The steps are the functions in main; cpu=N, which moves the program; and share=N, which contends
// for a line with a thread on that CPU. Sizes follow the caches
// of tests/guest/emulator/caches.c.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "planted.h"

#define KEEP __attribute__((noipa))

typedef struct {
  _Alignas(64) volatile uint64_t words[8];
} Line;

_Alignas(4096) Line in_ram[1 << 18];
Line in_l1[1], in_l2[1 << 11], in_l3[1 << 13], counter, narrow, written, shared;

static void move_to(int cpu) {
  cpu_set_t cpus = {0};
  CPU_SET(cpu, &cpus);
  if (sched_setaffinity(0, sizeof cpus, &cpus) != 0) err(1, "cpu %d", cpu);
}

KEEP void warm(const Line* lines, size_t count) {
  for (size_t i = 0; i < count; i++) (void)lines[i * 65 % count].words[0];
}

// Each load is in another page than the one before, and each line comes once before any repeats.
#define WALK(name, lines, word, loads)                                            \
  KEEP void name(void) {                                                          \
    const size_t count = sizeof lines / sizeof(Line);                             \
    warm(lines, count);                                                           \
    for (size_t i = 0; i < (loads); i++) (void)lines[i * 65 % count].words[word]; \
  }
WALK(l1, in_l1, 1, FAST_ACCESSES)
WALK(l2, in_l2, 2, FAST_ACCESSES)
WALK(l3, in_l3, 3, SLOW_ACCESSES)
WALK(ram, in_ram, 4, SLOW_ACCESSES)

KEEP void locked(void) {
  for (int i = 0; i < FAST_ACCESSES; i++)
    __atomic_fetch_add(&counter.words[5], 1, __ATOMIC_RELAXED);
}

KEEP void blocked(void) {
  for (int i = 0; i < FAST_ACCESSES; i++) {
    *(volatile char*)&narrow.words[6] = 1;
    (void)narrow.words[6];
  }
}

KEEP void stores(void) {
  for (int i = 0; i < FAST_ACCESSES; i++) written.words[7] = in_l1[0].words[0];
}

KEEP void read_word(const volatile uint64_t* word) {
  for (int i = 0; i < FAST_ACCESSES; i++) (void)*word;
}

// Memory without a symbol.
KEEP void places(void) {
  const uint64_t local = 0;
  read_word(&local);
  read_word(sbrk(64));
  read_word(mmap(NULL, 64, PROT_READ, MAP_PRIVATE, open("/etc/programs", O_RDONLY), 0));
}

// A line for each of 1,000 keys.
KEEP void keys(void) {
  for (unsigned i = 0; i < FAST_ACCESSES; i++) (void)in_l2[i % 1000].words[0];
}

static uint64_t physical(const void* address) {
  uint64_t entry = 0;
  const uintptr_t at = (uintptr_t)address;
  if (pread(open("/proc/self/pagemap", O_RDONLY), &entry, 8, at / 4096 * 8) != 8) err(1, "pagemap");
  return (entry & ((1ULL << 55) - 1)) * 4096 + at % 4096;
}

// One load from a huge page, with every register known. Prints what only this run knows.
KEEP void registers(void) {
  enum { HUGE = 2 << 20 };
  static uint64_t marks[16], lanes[32], rounds, sp, bp;
  extern char the_load[], after_the_load[];
  uint64_t* page = aligned_alloc(HUGE, HUGE);
  madvise(page, HUGE, MADV_HUGEPAGE);
  uint64_t* word = page + 0x2469;
  for (int i = 0; i < 16; i++) marks[i] = REGISTER_MARK + i;
  for (int i = 0; i < 32; i++) lanes[i] = LANE_MARK + i;
  *word = marks[0];
  rounds = FAST_ACCESSES;
  asm volatile(
      "mov %%rsp, %[sp]; mov %%rbp, %[bp]\n"
      "mov 8+%[marks], %%rcx; mov 16+%[marks], %%rdx; mov 40+%[marks], %%rbp\n"
      "mov 48+%[marks], %%rsi; mov 56+%[marks], %%rdi\n"
      ".irp n,8,9,10,11,12,13,14,15; mov 8*\\n+%[marks], %%r\\n; .endr\n"
      ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movups 16*\\n+%[lanes], %%xmm\\n; .endr\n"
      "1: xor %%eax, %%eax; stc\n"
      "the_load: mov (%%rbx), %%rax\n"
      "after_the_load: decq %[rounds]; jnz 1b\n"
      "mov %[bp], %%rbp"
      : [rounds] "+m"(rounds), [sp] "=m"(sp), [bp] "=m"(bp)
      : "b"(word), [marks] "m"(marks), [lanes] "m"(lanes)
      : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
        "memory");  // No caller keeps a value in an XMM register.
  fprintf(stderr, "load=%p next=%p word=%p physical=%#lx sp=%#lx\n", the_load, after_the_load, word,
          physical(word), sp);
}

KEEP void contend(volatile uint64_t* word) {
  for (int i = 0; i < SLOW_ACCESSES; i++) {
    __atomic_fetch_add(word, 1, __ATOMIC_RELAXED);
    __builtin_ia32_pause();  // QEMU turns to the next CPU.
  }
}

static void* contend_from(void* cpu) {
  move_to((intptr_t)cpu);
  contend(&shared.words[4]);
  return NULL;
}

static void share_with(intptr_t cpu) {
  pthread_t thread;
  pthread_create(&thread, NULL, contend_from, (void*)cpu);
  usleep(1000);  // Lets it move.
  contend(&shared.words[0]);
  pthread_join(thread, NULL);
}

KEEP void aborts(void) {
  for (int i = 0; i < SLOW_ACCESSES; i++) asm volatile("xbegin 1f; ud2; 1:" ::: "rax");
}

KEEP void count_down(long instructions) {
  asm volatile("1: sub $2, %0; jg 1b" : "+r"(instructions));
}

KEEP void heavy(void) { count_down(SPLIT_INSTRUCTIONS / 4 * 3); }
KEEP void light(void) { count_down(SPLIT_INSTRUCTIONS / 4); }

KEEP void split(void) {
  heavy();
  light();
}

KEEP void syscalls(void) {
  for (int i = 0; i < 50000; i++) getppid();
}

int main(int argc, char** argv) {
#define STEP(name) {#name, name}
  static const struct {
    const char* name;
    void (*run)(void);
  } steps[] = {STEP(l1),      STEP(l2),     STEP(l3),      STEP(ram),  STEP(locked),
               STEP(blocked), STEP(stores), STEP(places),  STEP(keys), STEP(registers),
               STEP(aborts),  STEP(split),  STEP(syscalls)};
  move_to(0);
  madvise(in_ram, sizeof in_ram, MADV_NOHUGEPAGE);
  for (int i = 1, cpu; i < argc; i++) {
    size_t n = 0;
    while (n < sizeof steps / sizeof *steps && strcmp(argv[i], steps[n].name) != 0) n++;
    if (n < sizeof steps / sizeof *steps) {
      steps[n].run();
    } else if (sscanf(argv[i], "cpu=%d", &cpu) == 1) {
      move_to(cpu);
    } else if (sscanf(argv[i], "share=%d", &cpu) == 1) {
      share_with(cpu);
    } else {
      errx(2, "unknown step %s", argv[i]);
    }
  }
  return 0;
}
