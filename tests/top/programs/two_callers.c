// Spins in one function, three times as long for one caller as for the other, until it is killed.
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static void spin(long rounds) {
  for (volatile long i = 0; i < rounds; ++i) continue;
}

static void busy_caller(void) { spin(300000); }

static void idle_caller(void) { spin(100000); }

int main(void) {
  prctl(PR_SET_NAME, "a\033[2J\nb");
  alarm(120);
  puts("printed by the command");
  fflush(stdout);
  for (;;) {
    busy_caller();
    idle_caller();
  }
}
