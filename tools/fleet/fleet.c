// The load of tools/bench-serve: containers as Docker lays them out, under a cgroup and a root.
//   fleet busy CGROUP ROOT COUNT    they take turns at keeping one core busy, until killed
//   fleet switch CGROUP ROOT COUNT  the same without work; prints the nanoseconds of a turn, at
//   each SIGUSR1 fleet churn CGROUP ROOT COUNT   each starts, works for a millisecond, ends and is
//   removed
#define _GNU_SOURCE
#include <err.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { kDepth = 32, kBranchingLevels = 8 };

struct container {
  char cgroup[PATH_MAX];
  char state[PATH_MAX];
  char config[PATH_MAX + 32];
};

static volatile unsigned long sink;
static void descend(int depth, unsigned path);

#define BRANCH(name, step)                                               \
  __attribute__((noinline)) static void name(int depth, unsigned path) { \
    descend(depth, path);                                                \
    sink += (step);                                                      \
  }
BRANCH(left, 1)
BRANCH(right, 2)

// 256 different stacks of 32 frames.
__attribute__((noinline)) static void descend(int depth, unsigned path) {
  if (depth >= kDepth) {
    for (int i = 0; i < 20000; i++) sink += i;
  } else {
    (path & 1 ? left : right)(depth + 2, path >> 1);
  }
  sink++;
}

static void work(long microseconds) {
  const clock_t end = clock() + microseconds;
  while (clock() < end) descend(0, random() % (1 << kBranchingLevels));
}

static void put(const char* path, const char* format, int number) {
  FILE* file = fopen(path, "w");
  if (file == NULL || fprintf(file, format, number) < 0 || fclose(file) != 0) err(1, "%s", path);
}

static void create(struct container* made, char** argv, int number) {
  char id[65];
  snprintf(id, sizeof id, "%08x%08x%048d", (unsigned)getpid(), (unsigned)number, 0);
  snprintf(made->cgroup, sizeof made->cgroup, "%s/docker-%s.scope", argv[2], id);
  snprintf(made->state, sizeof made->state, "%s/var/lib/docker/containers/%s", argv[3], id);
  snprintf(made->config, sizeof made->config, "%s/config.v2.json", made->state);
  if (mkdir(made->state, 0755) != 0) err(1, "%s", made->state);
  put(made->config, "{\"Name\": \"/app-%d\", \"Config\": {\"Image\": \"app:1\"}}", number);
  if (mkdir(made->cgroup, 0755) != 0) err(1, "%s", made->cgroup);
}

// Gives 0 in the new process, which has then joined the container.
static pid_t start(const struct container* container) {
  const pid_t child = fork();
  if (child < 0) err(1, "fork");
  if (child > 0) return child;
  char procs[PATH_MAX + 32];
  snprintf(procs, sizeof procs, "%s/cgroup.procs", container->cgroup);
  put(procs, "%d", 0);
  srandom(getpid());
  return 0;
}

static void churn(char** argv, int count) {
  for (int i = 0; i < count; i++) {
    struct container container;
    create(&container, argv, getpid() % 1000 * 1000000 + i);
    if (start(&container) == 0) {
      execl("/proc/self/exe", "app", "work", NULL);
      _exit(1);
    }
    wait(NULL);
    while (rmdir(container.cgroup) != 0 && access(container.cgroup, F_OK) == 0) usleep(100);
    unlink(container.config);
    rmdir(container.state);
  }
}

static volatile sig_atomic_t is_asked;
static void on_signal(int number) { is_asked = number; }

// The first container calls this once in each round. It prints the shortest of the next rounds.
static void time_round(int count) {
  enum { kRounds = 300 };
  static int rounds;
  static double last;
  static double shortest;
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  const double now = ((double)time.tv_sec * 1e9) + (double)time.tv_nsec;
  if (is_asked && (rounds++ == 0 || now - last < shortest)) shortest = now - last;
  last = now;
  if (rounds < kRounds) return;
  is_asked = rounds = 0;
  dprintf(STDOUT_FILENO, "%.1f\n", shortest / count);
}

// A byte goes round a ring of pipes, and whoever has it works.
static void busy(char** argv, int count) {
  const int only_switches = strcmp(argv[1], "switch") == 0;
  signal(SIGUSR1, on_signal);
  int first[2];
  if (pipe(first) != 0) err(1, "pipe");
  int from = first[0];
  char baton = 0;
  for (int i = 0; i < count; i++) {
    int next[2] = {-1, first[1]};
    if (i + 1 < count && pipe(next) != 0) err(1, "pipe");
    struct container container;
    create(&container, argv, i);
    if (start(&container) == 0) {
      while (read(from, &baton, 1) == 1) {
        if (!only_switches) work(3000);
        if (only_switches && i == 0) time_round(count);
        if (write(next[1], &baton, 1) != 1) break;
      }
      _exit(0);
    }
    close(from);
    if (i + 1 < count) close(next[1]);
    from = next[0];
  }
  if (write(first[1], &baton, 1) != 1) err(1, "write");
}

int main(int argc, char** argv) {
  if (argc == 2 && strcmp(argv[1], "work") == 0) {
    work(1000);
  } else if (argc == 5) {
    (strcmp(argv[1], "churn") == 0 ? churn : busy)(argv, atoi(argv[4]));
  } else {
    errx(2, "usage: fleet busy|switch|churn CGROUP ROOT COUNT");
  }
  return 0;
}
