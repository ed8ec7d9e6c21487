// switcher switches|calls: at each SIGUSR1 it prints the nanoseconds that one takes, as the median
// of some bursts. Two threads pass a byte through pipes, or one calls getppid, 16 frames deep.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DEPTH = 16, BURSTS = 21, ROUNDS = 4000 };

static int there[2], back[2];
static int makes_calls;

static void check(int succeeded) {
  if (succeeded) return;
  perror("switcher");
  exit(1);
}

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return ((double)time.tv_sec * 1e9) + (double)time.tv_nsec;
}

__attribute__((noipa)) static void descend(int depth, void (*work)(void)) {
  if (depth == 0) {
    work();
  } else {
    descend(depth - 1, work);
  }
  asm volatile("");  // No tail call.
}

static void echo(void) {
  for (char byte;;) check(read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1);
}

static void* start_echo(void* unused) {
  descend(DEPTH, echo);
  return unused;
}

// A round is two switches, or two calls.
static void burst(void) {
  for (int i = 0; i < ROUNDS; ++i) {
    char byte = 0;
    if (makes_calls) {
      getppid();
      getppid();
    } else {
      check(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
    }
  }
}

static int compare(const void* one, const void* other) {
  return (*(const double*)one > *(const double*)other) -
         (*(const double*)one < *(const double*)other);
}

int main(int argc, char** argv) {
  makes_calls = argc > 1 && strcmp(argv[1], "calls") == 0;
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  pthread_t thread;
  check(pthread_sigmask(SIG_BLOCK, &signals, NULL) == 0 && pipe(there) == 0 && pipe(back) == 0 &&
        pthread_create(&thread, NULL, start_echo, NULL) == 0);
  puts("ready");
  for (int signal; fflush(stdout) == 0 && sigwait(&signals, &signal) == 0;) {
    double times[BURSTS];
    for (int i = 0; i < BURSTS; ++i) {
      const double start = now_ns();
      descend(DEPTH, burst);
      times[i] = (now_ns() - start) / (2 * ROUNDS);
    }
    qsort(times, BURSTS, sizeof *times, compare);
    printf("%.1f\n", times[BURSTS / 2]);
  }
}
