// Code whose frames no table gives, or that is not where its file was mapped. For x86-64.
//   layouts STEP    runs that step for 300 ms of CPU time.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define FUNCTION(name, body)                                                                     \
  __asm__(".text; .globl " #name "; .type " #name ", @function;" #name ":" body "; .size " #name \
          ", . - " #name);                                                                       \
  void name(long rounds)

enum { ROUNDS = 1000000, PAGE = 4096 };
static volatile long sink;

FUNCTION(uses_fp,
         "push %rbx; push %rbp; mov %rdi, %rbp; 1: dec %rbp; jnz 1b; pop %rbp; pop %rbx; ret");
FUNCTION(keeps_sp_in_bx,
         "push %rbx; mov %rsp, %rbx; sub $5000, %rsp; and $-4096, %rsp; call uses_fp;"
         "mov %rbx, %rsp; pop %rbx; ret");
FUNCTION(stores_sp,
         "mov %rsp, %rax; and $-64, %rsp; sub $64, %rsp; mov %rax, 8(%rsp); xor %eax, %eax;"
         "call keeps_sp_in_bx; mov 8(%rsp), %rsp; ret");
// Its table says that nothing is pushed. What it does push is a true return address.
FUNCTION(has_empty_table,
         ".cfi_startproc; lea 2f(%rip), %rax; push %rax; 1: dec %rdi; jnz 1b; pop %rax; ret;"
         "call uses_fp; 2: ret; .fill 128, 1, 0xcc; .cfi_endproc");
FUNCTION(has_wrong_table,
         ".cfi_startproc; push %rdi; push %rdi; .cfi_adjust_cfa_offset 8; 1: dec %rdi; jnz 1b;"
         "pop %rdi; pop %rdi; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc");
FUNCTION(leaves_ax, ".cfi_startproc; 1: dec %rdi; jnz 1b; ret; .cfi_endproc");
FUNCTION(
    keeps_sp_in_ax,
    ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register %rax; sub $200, %rsp; and $-256, %rsp;"
    "call leaves_ax; mov %rax, %rsp; .cfi_def_cfa_register %rsp; ret; .cfi_endproc");
// Returns by a jump, and has main's own address where a return address would be.
FUNCTION(is_jumped_to, "1: dec %rdi; jnz 1b; jmp *%rsi");
FUNCTION(
    makes_up_caller,
    ".cfi_startproc; lea main+1(%rip), %rax; push %rax; .cfi_def_cfa_offset 16; lea 1f(%rip), %rsi;"
    "lea is_jumped_to(%rip), %rax; jmp *%rax; 1: pop %rax; .cfi_def_cfa_offset 8; ret; "
    ".cfi_endproc;"
    "call is_jumped_to");

#define MOVABLE __attribute__((noinline, section("movable"), aligned(PAGE)))
MOVABLE void moved_leaf(long rounds) {
  for (long i = 0; i < rounds; ++i) sink += i;
}
MOVABLE void moved_caller(long rounds) {
  moved_leaf(rounds);
  ++sink;
}
// So that nothing else is on the last page that is moved.
MOVABLE void after_moved(void) {}
extern char __start_movable[];

static void* executable(void* place, size_t size) {
  return mmap(place, size, PROT_READ | PROT_WRITE | PROT_EXEC,
              MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
}

static void move_text(int by_remap) {
  enum { SIZE = 2 * PAGE };
  char* copy = memcpy(executable(NULL, SIZE), __start_movable, SIZE);
  if (by_remap) {
    mremap(copy, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, __start_movable);
  } else {
    memcpy(executable(__start_movable, SIZE), copy, SIZE);
  }
}

APART static void through_generated_code(long rounds) {
  // push %rbp; xor %ebp,%ebp; call *%rsi; pop %rbp; ret
  static const unsigned char kCode[] = {0x55, 0x31, 0xed, 0xff, 0xd6, 0x5d, 0xc3};
  static void (*generated)(long, void (*)(long));
  if (generated == NULL) generated = memcpy(executable(NULL, PAGE), kCode, sizeof kCode);
  generated(rounds, leaves_ax);
  ++sink;
}

// A loop amid noise, entered by a jump with noise on the stack.
APART static void through_random_bytes(long rounds) {
  // 1: dec %rdi; jnz 1b; jmp *%rsi
  static const unsigned char kLoop[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xff, 0xe6};
  enum { SIZE = 1 << 20, PLACES = 16 };
  static unsigned char* code;
  static long turn;
  if (code == NULL) {
    code = executable(NULL, SIZE);
    for (long i = 0; i < SIZE; ++i) code[i] = random();
    for (long i = 0; i < PLACES; ++i) memcpy(code + (i * SIZE / PLACES) + 999, kLoop, sizeof kLoop);
  }
  __asm__ volatile(
      "sub $128, %%rsp; push %%rbp; push %%rdi; mov %%rdi, %%rbp; lea 1f(%%rip), %%rsi; jmp *%1;"
      "1: pop %%rdi; pop %%rbp; add $128, %%rsp"
      : "+D"(rounds)
      : "a"(code + (turn++ % PLACES * SIZE / PLACES) + 999)
      : "rsi", "cc");
}

int main(int count, char** arguments) {
  const struct {
    const char* name;
    void (*run)(long);
  } steps[] = {{"assembly", stores_sp},          {"empty_table", has_empty_table},
               {"wrong_table", has_wrong_table}, {"scratch", keeps_sp_in_ax},
               {"made_up", makes_up_caller},     {"map", moved_caller},
               {"remap", moved_caller},          {"generated", through_generated_code},
               {"random", through_random_bytes}};
  for (size_t i = 0; count > 1 && i < sizeof steps / sizeof steps[0]; ++i) {
    if (strcmp(arguments[1], steps[i].name) != 0) continue;
    if (steps[i].run == moved_caller) move_text(arguments[1][0] == 'r');
    puts("ready");
    fflush(stdout);
    // Generated code is read only after its first sample, which on a busy machine takes a while.
    const int tenths = steps[i].run == through_generated_code ? 20 : 3;
    while (count > 2 || clock() < CLOCKS_PER_SEC * tenths / 10) steps[i].run(ROUNDS);
    return 0;
  }
  return 2;
}
