// Usage: scenarios NAME MILLISECONDS [ARGUMENT...]. Reaches SPIN by the way that NAME says.
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifndef SPIN
#define SPIN spin
#endif
// Builds that differ in this have different unwind tables at the same addresses.
#ifndef FRAME_BYTES
#define FRAME_BYTES 24
#endif
#define APART __attribute__((noipa))

static volatile long sink;
static long budget_ms;
static char** rest;

APART static long cpu_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

APART void SPIN(long ms) {
  volatile char frame[FRAME_BYTES];
  for (const long end = cpu_ms() + ms; cpu_ms() < end;) {
    for (int i = 0; i < 100000; ++i) frame[0] = (char)(frame[0] + i);
  }
}

APART void plain(void) { SPIN(budget_ms); }

APART void wait_for_file(void) {
  puts("ready");
  fflush(stdout);
  while (access(rest[0], F_OK) != 0) usleep(2000);
}

APART void later(void) {
  wait_for_file();
  plain();
}

APART __attribute__((noreturn)) void never_returns(void) {
  SPIN(budget_ms);
  _exit(0);
}
APART void ends_in_call(void) {
  volatile char frame[200];
  frame[0] = 0;
  sink = frame[0];
  never_returns();
}

APART static void handler(int number) {
  (void)number;
  SPIN(budget_ms);
  _exit(0);
}
// The signal strikes at its very first instruction, where "pc - 1" is another function.
APART void faults_at_once(volatile int* nowhere) { *nowhere = 0; }
APART void in_signal(void) {
  const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
  sigaction(SIGSEGV, &action, NULL);
  faults_at_once(NULL);
}
APART void on_signal_stack(void) {
  const stack_t stack = {.ss_sp = malloc(1 << 18), .ss_size = 1 << 18};
  sigaltstack(&stack, NULL);
  in_signal();
}

APART void in_vdso(void) {
  struct timespec now;
  for (const long end = cpu_ms() + budget_ms; cpu_ms() < end;) {
    for (int i = 0; i < 10000; ++i) clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  }
}

APART void recurse(long depth) {
  volatile char frame[FRAME_BYTES];
  frame[0] = 0;
  depth > 1 ? recurse(depth - 1) : SPIN(budget_ms);
  sink = frame[0];
}
APART void deep(void) { recurse(atol(rest[0])); }

APART void use(volatile char* memory) { *memory = 0; }
APART void huge_frame(int depth) {
  char frame[1 << 20];
  use(frame);
  depth > 1 ? huge_frame(depth - 1) : SPIN(budget_ms);
}
APART void huge(void) { huge_frame(3); }

APART void sparse(void) {
  char frame[200000];
  use(frame);
  SPIN(budget_ms);
}

// As rustc has one, with all of its pages in use.
APART void dense(void) {
  char frame[540000];
  memset(frame, 1, sizeof frame);
  use(frame);
  plain();
  use(frame);
}

APART void realigned(void) {
  _Alignas(256) char aligned[256];
  use(aligned);
  use(alloca(sink + 100));
  SPIN(budget_ms);
}

APART static void* worker(void* unused) {
  rest[0] != NULL ? later() : plain();
  return unused;
}
APART void in_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, worker, NULL);
  pthread_join(thread, NULL);
}
APART void outlives_main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, worker, NULL);
  pthread_exit(NULL);
}

APART void on_heap_stack(void) {
  ucontext_t here;
  ucontext_t there;
  getcontext(&there);
  there.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
  there.uc_link = &here;
  makecontext(&there, plain, 0);
  swapcontext(&here, &there);
}

// Each library in turn, at the same address.
APART void reloads(void) {
  for (int round = 0; round < 20; ++round) {
    void* library = dlopen(rest[round % 2], RTLD_NOW);
    ((void (*)(long))dlsym(library, round % 2 ? "spin_b" : "spin_a"))(budget_ms / 20);
    dlclose(library);
  }
}

APART void deleted_library(void) {
  void* library = dlopen(rest[1], RTLD_NOW);
  unlink(rest[1]);
  wait_for_file();
  ((void (*)(long))dlsym(library, "spin_a"))(budget_ms);
}

APART void from_memfd(void) {
  const int copy = memfd_create("program", 0);
  sendfile(copy, open("/proc/self/exe", O_RDONLY), NULL, 1 << 30);
  fexecve(copy, (char*[]){"scenarios", "plain", rest[-1], NULL}, environ);
}

APART void calls_getppid(void) { syscall(SYS_getppid); }
APART void calls_getuid(void) { syscall(SYS_getuid); }
APART void in_kernel(void) {
  void (*call)(void) = fork() == 0 ? calls_getppid : calls_getuid;
  for (const long end = cpu_ms() + budget_ms; cpu_ms() < end;) {
    for (int i = 0; i < 2000; ++i) call();
  }
  wait(NULL);
}

// With LD_BIND_NOT, every call goes through the loader, whose frame is found through rbx.
APART void binds_lazily(void) {
  for (const long end = cpu_ms() + budget_ms; cpu_ms() < end;) {
    for (int i = 0; i < 1000; ++i) sink += rand();
  }
}

#if defined(__x86_64__) || defined(__aarch64__)
APART void generated(void) {
#ifdef __x86_64__
  // push %rbp; mov %rsp,%rbp; call *%rsi; pop %rbp; ret
  static const unsigned char kCode[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#else
  // stp x29,x30,[sp,#-48]!; mov x29,sp; blr x1; ldp x29,x30,[sp],#48; ret
  static const unsigned kCode[] = {0xa9bd7bfd, 0x910003fd, 0xd63f0020, 0xa8c37bfd, 0xd65f03c0};
#endif
  void* code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kCode, sizeof kCode);
  mprotect(code, 4096, PROT_READ | PROT_EXEC);
  ((void (*)(long, void (*)(long)))code)(budget_ms, SPIN);
}
#endif

#ifdef __x86_64__
void call_with_stored_sp(void (*function)(void));
void call_without_tables(void (*function)(void));
__asm__(
    ".text\n"
    // As OpenSSL's assembly does: the old sp is kept on the realigned stack.
    ".type call_with_stored_sp, @function\n"
    "call_with_stored_sp: .cfi_startproc\n"
    "  mov %rsp, %rax; .cfi_def_cfa_register rax\n"
    "  sub $100, %rsp; and $-64, %rsp; mov %rax, 8(%rsp)\n"
    "  .cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8\n"
    "  call *%rdi\n"
    "  mov 8(%rsp), %rsp; .cfi_def_cfa rsp, 8\n"
    "  ret; .cfi_endproc\n"
    ".size call_with_stored_sp, . - call_with_stored_sp\n"
    // rbp points at what looks like a frame of `deep`.
    ".type call_without_tables, @function\n"
    "call_without_tables:\n"
    "  push %rbp; lea .Ldecoy(%rip), %rax; push (%rax); push $0; lea (%rsp), %rbp\n"
    "  call *%rdi\n"
    "  add $16, %rsp; pop %rbp; ret\n"
    ".size call_without_tables, . - call_without_tables\n"
    ".data\n.Ldecoy: .quad deep + 2\n.text");
APART void stored_sp(void) { call_with_stored_sp(plain); }
APART void no_tables(void) { call_without_tables(plain); }
#endif

int main(int count, char** arguments) {
  void (*scenario)(void) = count > 2 ? (void (*)(void))dlsym(RTLD_DEFAULT, arguments[1]) : NULL;
  if (scenario == NULL) return 2;
  budget_ms = atol(arguments[2]);
  rest = arguments + 3;
  scenario();
  return 0;
}
