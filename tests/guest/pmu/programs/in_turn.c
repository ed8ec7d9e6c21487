// Work that changes its caller or its mode all the time: in_turn KIND ROUNDS ...
// Loops have random lengths, so that no period keeps step with them.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define INLINE static inline __attribute__((always_inline))

enum { PAGE = 4096 };

_Alignas(PAGE) static char pages[256 * PAGE];

static uint64_t random_state = 88172645463325252;

INLINE uint64_t random_below(uint64_t limit) {
  random_state = random_state * 6364136223846793005 + 1442695040888963407;
  return (random_state >> 33) % limit;
}

INLINE void spin(uint64_t most) {
  uint64_t rounds = 1 + random_below(most);
  __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds));
}

INLINE void idle_a_little(void) { spin(40); }

// These come in pairs: only outer_a calls inner_a, and only outer_b calls inner_b.
#define PAIR(kind, letter, frame_bytes, work)     \
  KEEP void kind##_inner_##letter(void) { work; } \
  KEEP void kind##_outer_##letter(void) {         \
    volatile char frame[frame_bytes];             \
    frame[0] = 0;                                 \
    kind##_inner_##letter();                      \
    frame[0]++;                                   \
  }
#define IN_TURN(kind, work_a, work_b) \
  PAIR(kind, a, 8, work_a)            \
  PAIR(kind, b, 200, work_b)          \
  KEEP void kind(long rounds) {       \
    while (rounds-- > 0) {            \
      kind##_outer_a();               \
      idle_a_little();                \
      kind##_outer_b();               \
    }                                 \
  }

INLINE void enter_kernel(long number) {
  idle_a_little();
  __asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
}

KEEP void drop_pages(void) { madvise(pages, sizeof pages, MADV_DONTNEED); }

INLINE void fault(void) {
  static size_t next;
  if (next == 0) drop_pages();
  idle_a_little();
  (void)*(volatile char*)&pages[next];
  next = (next + PAGE) % sizeof pages;
}

IN_TURN(syscalls, enter_kernel(SYS_getppid), enter_kernel(SYS_getuid))
IN_TURN(faults, fault(), fault())
IN_TURN(calls, spin(400), spin(401))

// Some 10 ms of work, and a sleep of up to a quarter of a second.
KEEP void bursts(long rounds) {
  while (rounds-- > 0) {
    calls(10000);
    usleep(random_below(250000));
  }
}

// A virtual machine whose only work is to count down.
KEEP void virtual(long rounds) {
  // In real mode: 1: dec %ecx; jnz 1b; hlt
  static const uint8_t code[] = {0x66, 0x49, 0x75, 0xfc, 0xf4};
  memcpy(pages, code, sizeof code);
  const int machine = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0);
  const struct kvm_userspace_memory_region memory = {.memory_size = PAGE,
                                                     .userspace_addr = (uintptr_t)pages};
  if (ioctl(machine, KVM_SET_USER_MEMORY_REGION, &memory) != 0) err(1, "KVM");
  const int cpu = ioctl(machine, KVM_CREATE_VCPU, 0);
  struct kvm_sregs segments;
  ioctl(cpu, KVM_GET_SREGS, &segments);
  segments.cs.base = segments.cs.selector = 0;
  ioctl(cpu, KVM_SET_SREGS, &segments);
  ioctl(cpu, KVM_SET_REGS, &(struct kvm_regs){.rcx = rounds, .rflags = 2});
  if (ioctl(cpu, KVM_RUN, 0) != 0) err(1, "KVM_RUN");
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*work)(long rounds);
  } kinds[] = {{"syscalls", syscalls},
               {"faults", faults},
               {"calls", calls},
               {"bursts", bursts},
               {"virtual", virtual}};
  // On a hybrid CPU, that keeps it to one PMU.
  const cpu_set_t first_cpu = {{1}};
  if (sched_setaffinity(0, sizeof first_cpu, &first_cpu) != 0) err(1, "CPU 0");
  for (int word = 1; word < argc; word += 2) {
    size_t n = 0;
    while (n < sizeof kinds / sizeof *kinds && strcmp(argv[word], kinds[n].name) != 0) n++;
    if (n == sizeof kinds / sizeof *kinds || word + 1 == argc)
      errx(2, "usage: in_turn KIND ROUNDS ...");
    kinds[n].work(strtol(argv[word + 1], NULL, 10));
  }
  return 0;
}
