// Work with a known truth. The arguments are a list of steps, each a word and a number.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define REGION ((char*)0x200000000000)

volatile uint64_t sink;
volatile uint64_t watched;

KEEP void probe(uint64_t a, uint64_t b) { sink = a + b; }

KEEP void touch_pages(long pages) {
  const long page = sysconf(_SC_PAGESIZE);
  char* region = mmap(REGION, pages * page, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (region != REGION) abort();
  madvise(region, pages * page, MADV_NOHUGEPAGE);
  for (long i = 0; i < pages; ++i) ((volatile char*)region)[i * page + 8] = 1;
  munmap(region, pages * page);
}

KEEP void known_arguments(long rounds) {
  for (long i = 0; i < rounds; ++i) {
    probe(0x2a, 0);
    for (int k = 0; k < 2; ++k) probe(0xfedcba9876543210, 0);
    for (int k = 0; k < 3; ++k) probe(UINT64_MAX, 0);
  }
}

KEEP void ramp(long top) {
  for (long i = 1; i <= top; ++i) probe(i, i % 2);
}

// The stack spells the path's 15 bits, lowest first, and the probe gets the path as well.
void zero(uint64_t path, int bit);
void one(uint64_t path, int bit);
#define DESCEND(name, mark)                          \
  KEEP void name(uint64_t path, int bit) {           \
    if (bit == 15) {                                 \
      probe(path, 0);                                \
    } else {                                         \
      (path >> bit & 1 ? one : zero)(path, bit + 1); \
    }                                                \
    sink = mark;                                     \
  }
DESCEND(zero, 0)
DESCEND(one, 1)

KEEP void distinct_stacks(long count) {
  for (long path = 0; path < count; ++path) zero(path, 0);
}

// Half of the calls have the argument 7, a quarter 9, and the others each their own.
KEEP void heavy_and_light(long rounds) {
  for (long i = 0; i < rounds; ++i) {
    probe(7, 0);
    probe(9, 0);
    probe(7, 0);
    probe(1000 + i, 0);
  }
}

KEEP void recurse(long depth) {
  if (depth > 1) {
    recurse(depth - 1);
  } else {
    probe(0, 0);
  }
  sink = depth;
}

KEEP void spin(long milliseconds) {
  struct timespec used;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  const long end = used.tv_sec * 1000 + used.tv_nsec / 1000000 + milliseconds;
  while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < end) {
    for (int i = 0; i < 200000; ++i) sink = i;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  }
}

KEEP void system_calls(long count) {
  for (long i = 0; i < count; ++i) syscall(SYS_getppid);
}

KEEP void writes(long count) {
  for (long i = 0; i < count; ++i) watched = i;
}

// Says "ready", then waits for the file that $GO names.
static void await(long unused) {
  (void)unused;
  puts("ready");
  fflush(stdout);
  while (access(getenv("GO"), F_OK) != 0) usleep(2000);
}

static void stop(long unused) {
  (void)unused;
  raise(SIGSTOP);
}

static void* worker(void* calls) {
  prctl(PR_SET_NAME, "worker");
  ramp((long)calls);
  return NULL;
}

static void threads(long calls) {
  pthread_t started[4];
  for (int i = 0; i < 4; ++i) pthread_create(&started[i], NULL, worker, (void*)calls);
  for (int i = 0; i < 4; ++i) pthread_join(started[i], NULL);
}

static void* early_worker(void* calls) {
  await(0);
  return worker(calls);
}

// One thread that exists before the go, and four that start after it.
static void old_and_new_threads(long calls) {
  pthread_t early;
  pthread_create(&early, NULL, early_worker, (void*)calls);
  pthread_join(early, NULL);
  threads(calls);
}

static void children(long count) {
  for (long i = 0; i < count; ++i) {
    if (fork() == 0) {
      probe(1, 0);
      _exit(0);
    }
    wait(NULL);
  }
}

static void* map_own_code(long page) {
  const int file = open("/proc/self/exe", O_RDONLY);
  void* code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, page * getpagesize());
  if (code == MAP_FAILED) abort();
  close(file);
  return code;
}

static void libraries(long count) {
  for (long i = 0; i < count; ++i) map_own_code(0);
}

// As a loop of dlopen and dlclose does.
KEEP void reloads(long count) {
  for (long i = 0; i < count; ++i) {
    void* code = map_own_code(i % 2);
    if (i % 10 == 0) probe(0, 0);
    munmap(code, 1);
  }
}

static long cpu_ns(void) {
  struct timespec used;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec * 1000000000 + used.tv_nsec;
}

static long* short_ns;  // Shared with the children.

KEEP void* short_task(void* microseconds) {
  const long start = cpu_ns();
  while (cpu_ns() < start + (long)microseconds * 1000) {
    for (int i = 0; i < 5000; ++i) sink = i;
  }
  *short_ns += cpu_ns() - start;
  return NULL;
}

// A second's worth of them, one after another. Prints the time that they measured.
static void run_tasks(long microseconds, int as_processes) {
  // In a virtual machine, the samples of a task that wakes an idle CPU are off by up to a fifth.
  cpu_set_t here;
  CPU_ZERO(&here);
  CPU_SET(sched_getcpu(), &here);
  sched_setaffinity(0, sizeof here, &here);
  short_ns = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (long i = 0; i < 1000000 / microseconds; ++i) {
    pthread_t thread;
    if (!as_processes) {
      pthread_create(&thread, NULL, short_task, (void*)microseconds);
      pthread_join(thread, NULL);
    } else if (fork() == 0) {
      _exit(short_task((void*)microseconds) != NULL);
    } else {
      wait(NULL);
    }
  }
  printf("short %ld\n", *short_ns);
}

static void short_threads(long microseconds) { run_tasks(microseconds, 0); }
static void short_processes(long microseconds) { run_tasks(microseconds, 1); }

#define TURN(name, mark)       \
  KEEP void name(char* page) { \
    probe(mark, 0);            \
    syscall(SYS_getppid);      \
    *(volatile char*)page = 1; \
  }
TURN(first_in_turn, 1)
TURN(second_in_turn, 2)

// Each has one call, one system call and one page fault a round.
static void turns(long rounds) {
  const long page = getpagesize();
  char* region = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (long i = 0; i < rounds; ++i) {
    first_in_turn(region);
    second_in_turn(region + page);
    madvise(region, 2 * page, MADV_DONTNEED);
  }
}

// Both give probe() the same sp and the same caller.
KEEP void common(long which) {
  probe(which, 0);
  sink = 0;
}
KEEP void left_twin(void) {
  common(1);
  sink = 1;
}
KEEP void right_twin(void) {
  common(2);
  sink = 2;
}

KEEP void twins(long rounds) {
  for (long i = 0; i < rounds; ++i) (i % 100 < 70 ? left_twin : right_twin)();
}

static void write_at(long offset) { sink = pwrite(-1, "", 0, offset); }

static void leave_to_thread(long calls) {
  pthread_t thread;
  pthread_create(&thread, NULL, early_worker, (void*)calls);
  pthread_exit(NULL);
}

static void leave_to_child(long calls) {
  if (fork() == 0) _exit(early_worker((void*)calls) != NULL);
  wait(NULL);
}

static const struct {
  const char* name;
  void (*run)(long);
} kSteps[] = {{"faults", touch_pages},
              {"arguments", known_arguments},
              {"ramp", ramp},
              {"stacks", distinct_stacks},
              {"heavy", heavy_and_light},
              {"recurse", recurse},
              {"spin", spin},
              {"syscalls", system_calls},
              {"writes", writes},
              {"await", await},
              {"stop", stop},
              {"threads", threads},
              {"old-and-new-threads", old_and_new_threads},
              {"children", children},
              {"libraries", libraries},
              {"reloads", reloads},
              {"short-threads", short_threads},
              {"short-processes", short_processes},
              {"turns", turns},
              {"twins", twins},
              {"write-at", write_at},
              {"leave-to-thread", leave_to_thread},
              {"leave-to-child", leave_to_child}};

int main(int argc, char** argv) {
  for (int i = 1; i + 1 < argc; i += 2) {
    size_t step = 0;
    while (strcmp(kSteps[step].name, argv[i]) != 0) {
      if (++step == sizeof kSteps / sizeof kSteps[0]) return 2;
    }
    kSteps[step].run(atol(argv[i + 1]));
  }
  return 0;
}
