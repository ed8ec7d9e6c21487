// Functions that end in every way. Its only argument says which to call. It prints "done" at the
// end.
#define _SDT_HAS_SEMAPHORES 1  // NOLINT(bugprone-reserved-identifier)
#include <sys/sdt.h>
#include <ucontext.h>
#include <unistd.h>

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <latch>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#define PROBED extern "C" __attribute__((noipa))

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): sdt.h's convention.
__attribute__((section(".probes"))) volatile unsigned short shop_order_semaphore;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace {
std::jmp_buf landing;
volatile long sink;
}  // namespace

PROBED int lookup(long key) {
  if (key % 4 == 0) return -2;
  if (key % 4 == 1) usleep(2000);
  return static_cast<int>(key % 4);
}

PROBED long depth(long left) {
  if (left == 0) return 0;
  const long below = depth(left - 1);
  sink = below;
  return below + 1;
}

PROBED long thrower(long number) {
  if (number % 2 != 0) throw std::runtime_error("odd");
  return 7;
}

PROBED long jumper(long number) {
  if (number % 2 != 0) std::longjmp(landing, 1);
  return 7;
}

PROBED long stayer(void (*stay)()) {
  if (stay == nullptr) throw std::runtime_error("now");
  stay();
  return 7;
}

PROBED long tail_called(long number) { return number * 3; }
PROBED long tail_caller(long number) { return tail_called(number + 1); }
PROBED void empty() {}
PROBED void leaver(int status) {
  std::puts("done");
  if (status == 0) std::exit(status);
  sink = status;
}

PROBED void allocate(size_t bytes) { sink = static_cast<long>(bytes); }
PROBED void greet(const char* name) { sink = reinterpret_cast<long>(name); }

PROBED void few_large() {
  for (int i = 0; i < 2; ++i) allocate(1 << 20);
  sink = 0;
}

PROBED void many_small() {
  for (int i = 0; i < 100; ++i) allocate(16);
  sink = 0;
}

PROBED void order(int price, const char* item, const short* counts, long index) {
  if (shop_order_semaphore == 0) return;
  DTRACE_PROBE3(shop, order, price, item, counts[index]);
  DTRACE_PROBE3(shop, order, -1, item, static_cast<short>(index));
}

PROBED void inner() {
  for (int i = 0; i < 50; ++i) {
    sink = getppid();
    usleep(2000);  // So that the later stacks are walked in the kernel.
  }
}

PROBED void middle() {
  inner();
  sink = 0;
}

namespace {

void call_in_threads() {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (long key = 0; key < 40; ++key) lookup(key);
    });
  }
}

void leave_in_other_ways() {
  for (static long i = 0; i < 20; ++i) {  // Not in a register, which longjmp may clobber.
    try {
      thrower(i);
    } catch (const std::runtime_error& error) {
      sink = *error.what();
    }
    if (setjmp(landing) == 0) jumper(i);
    tail_caller(4);
    tail_called(1);
    empty();
  }
  leaver(0);
}

// Deep enough that its thread waits further up the stack.
__attribute__((noipa)) void leave_and_live_on() {
  volatile char room[512];
  room[0] = 0;
  sink = room[0];
  try {
    stayer(nullptr);
  } catch (const std::runtime_error& error) {
    sink = *error.what();
  }
}

// Two threads leave a call by an exception. A third thread and a coroutine stay inside of one.
void leave_and_stay() {
  static std::latch ready(3);
  std::thread([] {
    leave_and_live_on();
    ready.count_down();
    sink = pause();
  }).detach();
  std::thread([] {
    sink = stayer([] {
      ready.count_down();
      sink = pause();
    });
  }).detach();
  static ucontext_t outside;
  static ucontext_t inside;
  std::vector<char> stack(1 << 16);
  getcontext(&inside);
  inside.uc_stack = {stack.data(), 0, stack.size()};
  makecontext(&inside, [] { sink = stayer([] { swapcontext(&inside, &outside); }); }, 0);
  swapcontext(&outside, &inside);
  leave_and_live_on();
  ready.arrive_and_wait();
  std::puts("done");
  std::fflush(stdout);
  sink = pause();
}

void pass_strings() {
  const std::string endless(5000, 'x');
  for (const char* name : {"ada", "ada", "grace", "\x1b[2J\xff\n", endless.c_str()})
    greet(std::string(name).c_str());
  greet(nullptr);
  greet(reinterpret_cast<const char*>(0xffffffff81000000));  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "threads") call_in_threads();
  if (mode == "recursion") depth(299);
  if (mode == "exits") leave_in_other_ways();
  if (mode == "stays") leave_and_stay();
  if (mode == "overflow") depth(39999);
  if (mode == "strings") pass_strings();
  if (mode == "nested") middle();
  if (mode == "sizes") {
    few_large();
    many_small();
  }
  const short counts[] = {5, -6};
  for (int i = 0; mode == "orders" && i < 10; ++i)
    order(-30, std::string("tea").c_str(), counts, 1);
  std::puts("done");
}
