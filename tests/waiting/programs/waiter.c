// Waits in known ways, and times itself. Each thread prints "TID NAME NANOSECONDS" for each of its
// functions, and for its life as "life". It cannot time its own start and end, which "span" has
// too.
//   waiter mixed MILLISECONDS   locks, short sleeps, fsync, pipe reads and computing
//   waiter hopping MILLISECONDS the same, and each round on another CPU
//   waiter pingpong MILLISECONDS        switches as fast as it can, but for one long sleep
//   waiter naps MILLISECONDS            runs only for moments, between short sleeps
//   waiter spin MILLISECONDS
//   waiter crowd THREADS                prints "ready"; half sleep in steps, and half for ever
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline, noclone))

enum { MS = 1000000, STACK_BYTES = 64 << 10 };

static uint64_t end_ns;
static int hops;
static int there[2], back[2];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (time.tv_sec * 1000000000ULL) + time.tv_nsec;
}

static uint64_t now(void) { return read_clock(CLOCK_MONOTONIC); }

static void check(int succeeded) {
  if (succeeded) return;
  perror("waiter");
  exit(1);
}

static void report(const char* name, uint64_t ns) { printf("%d %s %lu\n", gettid(), name, ns); }

#define TIMED(sum, call)          \
  do {                            \
    const uint64_t start = now(); \
    call;                         \
    (sum) += now() - start;       \
  } while (0)

static void send_byte(int fd) { check(write(fd, "", 1) == 1); }

OWN_FRAME static void nap(int microseconds) { check(usleep(microseconds) == 0); }

OWN_FRAME static int read_pipe(int fd) {
  char byte;
  const ssize_t size = read(fd, &byte, 1);
  check(size >= 0);
  return size == 1;
}

OWN_FRAME static void take_lock(void) { check(pthread_mutex_lock(&lock) == 0); }

OWN_FRAME static void short_sleeps(void) {
  for (int i = 0; i < 20; ++i) nap(150);
}

OWN_FRAME static void sync_file(int fd) {
  for (const uint64_t start = now(); now() - start < 4 * MS;)
    check(pwrite(fd, "x", 1, 0) == 1 && fsync(fd) == 0);
}

OWN_FRAME static void compute(uint64_t ns) {
  for (const uint64_t start = now(); now() - start < ns;) {
    for (volatile int i = 0; i < 1000; ++i) {
    }
  }
}

OWN_FRAME static void nap_to_the_end(void) {
  while (now() < end_ns) nap(30);
}

OWN_FRAME static void rare_wait(void) { nap(70000); }

// The kernel's own sum of this thread's waits for a CPU.
static uint64_t run_delay(void) {
  char text[100] = "";
  check(read(open("/proc/thread-self/schedstat", O_RDONLY), text, sizeof text - 1) > 0);
  return strtoull(strchr(text, ' '), NULL, 10);
}

static void move_to_cpu(const cpu_set_t* allowed, int number) {
  number %= CPU_COUNT(allowed);
  int cpu = 0;
  while (!CPU_ISSET(cpu, allowed) || number-- > 0) ++cpu;
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  check(sched_setaffinity(0, sizeof only, &only) == 0);
}

static void* end_life(uint64_t born) {
  report("life", now() - born);
  return (void*)(intptr_t)gettid();  // NOLINT(performance-no-int-to-ptr)
}

static void* hold_back(void* unused __attribute__((unused))) {
  const uint64_t born = now();
  prctl(PR_SET_NAME, "holder");
  while (read_pipe(there[0])) {
    take_lock();
    nap(3000);
    send_byte(back[1]);
    nap(6000);
    pthread_mutex_unlock(&lock);
  }
  return end_life(born);
}

static void* mix(void* unused __attribute__((unused))) {
  const uint64_t born = now();
  prctl(PR_SET_NAME, "mixer");
  const int file = open(".", O_TMPFILE | O_WRONLY, 0600);
  cpu_set_t allowed;
  check(file >= 0 && sched_getaffinity(0, sizeof allowed, &allowed) == 0);
  uint64_t reading = 0, locking = 0, sleeping = 0, syncing = 0, computing = 0;
  for (int round = 0; now() < end_ns; ++round) {
    if (hops) move_to_cpu(&allowed, round);
    send_byte(there[1]);
    TIMED(reading, read_pipe(back[0]));
    TIMED(locking, take_lock());
    pthread_mutex_unlock(&lock);
    TIMED(sleeping, short_sleeps());
    TIMED(syncing, sync_file(file));
    TIMED(computing, compute(5 * MS));
  }
  close(there[1]);
  report("read_pipe", reading);
  report("take_lock", locking);
  report("short_sleeps", sleeping);
  report("sync_file", syncing);
  report("compute", computing);
  return end_life(born);
}

static void* doze(void* unused) {
  while (usleep(900000) == 0) {
  }
  return unused;
}

static void* echo(void* unused) {
  while (read_pipe(there[0])) send_byte(back[1]);
  return unused;
}

static void* sleep_for_ever(void* unused) {
  while (read_pipe(there[0])) {
  }
  return unused;
}

static pthread_t start_thread(void* (*function)(void*)) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_t thread;
  check(pthread_create(&thread, &attributes, function, NULL) == 0);
  return thread;
}

static void run_mixed(void) {
  const uint64_t start = now();
  const pthread_t threads[] = {start_thread(mix), start_thread(hold_back)};
  void* ids[2];
  for (int i = 0; i < 2; ++i) check(pthread_join(threads[i], &ids[i]) == 0);
  const uint64_t span = now() - start;
  for (int i = 0; i < 2; ++i) printf("%ld span %lu\n", (intptr_t)ids[i], span);
}

static void play_pingpong(void) {
  start_thread(echo);
  const uint64_t middle = (now() + end_ns) / 2;
  uint64_t rare = 0, rounds = 0;
  const uint64_t start = now();
  for (; now() < end_ns; ++rounds) {
    send_byte(there[1]);
    read_pipe(back[0]);
    if (!rare && now() > middle) TIMED(rare, rare_wait());
  }
  report("rare_wait", rare);
  report("rounds", rounds);
  report("switch", (now() - start - rare) / (2 * rounds));
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const char* mode = argv[1];
  const int count = atoi(argv[2]);
  end_ns = now() + ((uint64_t)count * MS);
  check(pipe(there) == 0 && pipe(back) == 0);
  hops = strcmp(mode, "hopping") == 0;
  if (hops || strcmp(mode, "mixed") == 0) {
    run_mixed();
  } else if (strcmp(mode, "pingpong") == 0) {
    play_pingpong();
  } else if (strcmp(mode, "naps") == 0) {
    uint64_t napping = 0;
    TIMED(napping, nap_to_the_end());
    report("naps", napping);
  } else if (strcmp(mode, "spin") == 0) {
    uint64_t computing = 0;
    const uint64_t used = read_clock(CLOCK_THREAD_CPUTIME_ID);
    TIMED(computing, compute((uint64_t)count * MS));
    report("compute", computing);
    report("waited", computing - (read_clock(CLOCK_THREAD_CPUTIME_ID) - used));
    report("run_delay", run_delay());
  } else {
    for (int i = 0; i < count; ++i) start_thread(i % 2 ? doze : sleep_for_ever);
    puts("ready");
    fflush(stdout);
    sleep_for_ever(NULL);
  }
}
