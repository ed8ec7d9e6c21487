#include "doctor/workloads.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <future>
#include <memory>

#include <fmt/core.h>

#include "base/cpus.h"
#include "base/files.h"
#include "base/text.h"

#define HOT \
  [[gnu::noinline, gnu::noclone, gnu::aligned(kHotBytes), gnu::no_sanitize("address", "thread")]]

namespace bpfsamp::doctor {
namespace {

constexpr std::chrono::milliseconds kWorkTime{500};

template <typename Work>
void repeat(Work work) {
  const auto end = std::chrono::steady_clock::now() + kWorkTime;
  while (std::chrono::steady_clock::now() < end) work();
}

template <typename T>
std::string fact(std::string_view name, T* address) {
  return fmt::format("{} {:#x}\n", name, reinterpret_cast<uintptr_t>(address));
}

Status pin_to(int cpu) {
  std::vector<cpu_set_t> sets(cpu / CPU_SETSIZE + 1);
  const size_t size = sets.size() * sizeof(cpu_set_t);
  CPU_SET_S(cpu, size, sets.data());
  if (sched_setaffinity(0, size, sets.data()) == 0) return {};
  return system_failure(fmt::format("cannot run on CPU {}", cpu));
}

// Two instructions a round.
template <uint64_t kMark>
HOT void count_down(uint64_t rounds) {
  register uint64_t marked asm(BPFSAMP_MARKED_REGISTER) = kMark;
#if defined(__x86_64__)
  using Lanes [[gnu::vector_size(16)]] = uint64_t;
  register Lanes lanes asm("xmm7") = {kMark, ~kMark};
  asm volatile(".p2align 5; 1: sub $1, %0; jnz 1b" : "+r"(rounds) : "r"(marked), "x"(lanes) : "cc");
#elif defined(__aarch64__)
  asm volatile(".p2align 5; 1: subs %0, %0, 1; b.ne 1b" : "+r"(rounds) : "r"(marked) : "cc");
#else
  asm volatile(".p2align 5; 1: addic. %0, %0, -1; bne 1b"
               : "+r"(rounds)
               : "r"(marked)
               : "cc", "xer");
#endif
}

// A turn is long beside any skid, and short beside a change of the clock's speed. Its length
// varies, so that no period keeps step with it.
std::string split_workload() {
  uint64_t turn = 0;
  repeat([&turn] {
    const uint64_t rounds = 20'000 + turn++ * 7919 % 19'997;
    count_down<kHeavyMark>(3 * rounds);
    count_down<kLightMark>(rounds);
  });
  return fact("heavy", count_down<kHeavyMark>) + fact("light", count_down<kLightMark>);
}

std::string count_workload() {
  count_down<kHeavyMark>(kCountedInstructions / 2);
  return fact("heavy", count_down<kHeavyMark>);
}

struct alignas(64) Link {
  std::array<const Link*, 8> next;
};

// Mostly loads, because IBS picks among all instructions.
HOT const Link* chase(const Link* at, [[maybe_unused]] const void*& first_load) {
  uint64_t rounds = 1000;
#if defined(__x86_64__)
  asm volatile(
      "lea 1f(%%rip), %1\n"
      "1: mov 8(%0), %0; mov 24(%0), %0; mov 40(%0), %0; mov 56(%0), %0; sub $1, %2; jnz 1b"
      : "+D"(at), "=&r"(first_load), "+r"(rounds)
      :
      : "cc", "memory");
#else
  while (rounds-- > 0) at = at->next[1]->next[3]->next[5]->next[7];
  asm volatile("" : "+r"(at));
#endif
  return at;
}

std::string cache_path(int cpu) { return fmt::format("/sys/devices/system/cpu/cpu{}/cache/", cpu); }

// Four times the largest cache, if a quarter of the memory holds that.
size_t chase_bytes(int cpu) {
  size_t bytes = 64 * kMiB;
  for (const std::string& cache : list_directory(cache_path(cpu))) {
    const std::string size = read_value(cache_path(cpu) + cache + "/size").value_or("");
    bytes = std::max(bytes, 4 * 1024 * parse_number(size.substr(0, size.find('K'))).value_or(0));
  }
  const size_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(std::bit_ceil(bytes), std::bit_floor(memory / 4));
}

std::string chase_workload(int cpu) {
  const size_t count = chase_bytes(cpu) / sizeof(Link);
  const auto links = std::make_unique_for_overwrite<Link[]>(count);
  // A linear congruential step visits every link before it repeats, and no prefetcher follows it.
  for (size_t i = 0; i < count; ++i) {
    const Link* next = &links[(i * 1664525 + 1013904223) % count];
    for (size_t word = 1; word < 8; word += 2) links[i].next[word] = next;
  }
  const void* first_load = nullptr;
  repeat([&, at = static_cast<const Link*>(links.get())]() mutable { at = chase(at, first_load); });
  return fact("chase", chase) + fact("first_load", first_load) + fact("links", links.get()) +
         fact("links_end", links.get() + count);
}

// The division keeps the rate low.
HOT void store(volatile uint64_t& written, const volatile uint64_t& read) {
  uint64_t value = 0;
  for (int i = 0; i < 10'000; ++i) {
    value = ~value / read;
    written = value;
  }
}

std::string store_workload() {
  alignas(128) static volatile uint64_t written = 0;
  alignas(128) static volatile uint64_t read = 3;
  repeat([] { store(written, read); });
  return fact("store", store) + fact("written", &written);
}

// Atomic, so that no load is answered by the core's own pending store. The pause gives the other
// core time to take the line.
HOT void share(uint64_t& shared, uint64_t& own) {
  for (int i = 0; i < 1000; ++i) {
    __atomic_fetch_add(&shared, 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&own, 1, __ATOMIC_RELAXED);
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
}

Result<std::string> share_workload(int other_cpu) {
  alignas(128) static std::array<uint64_t, 16> line;
  const auto work = [](uint64_t& word) {
    alignas(128) std::array<uint64_t, 16> own{};
    repeat([&] { share(word, own[0]); });
  };
  std::future<Status> other = std::async(std::launch::async, [&]() -> Status {
    TRY(pin_to(other_cpu));
    work(line[4]);
    return {};
  });
  sched_yield();  // The thread starts out on this CPU.
  work(line[0]);
  TRY(other.get());
  return fact("share", share) + fact("line", line.data());
}

}  // namespace

Result<std::string> run_workload(std::string_view request) {
  const std::vector<std::string_view> parts = split(request, '@');
  const CpuList online = TRY(online_cpus());
  std::vector<int> cpus;
  for (const std::string_view word : split(parts.size() == 2 ? parts[1] : "", ',')) {
    const auto cpu = std::ranges::find(online, parse_number(word), [](uint64_t n) { return n; });
    if (cpu == online.end()) return mistake(fmt::format("'{}' is not an online CPU", word));
    cpus.push_back(*cpu);
  }
  if (!cpus.empty() && cpus.size() == (parts[0] == "share" ? 2 : 1)) {
    TRY(pin_to(cpus[0]));
    if (parts[0] == "split") return split_workload();
    if (parts[0] == "count") return count_workload();
    if (parts[0] == "chase") return chase_workload(cpus[0]);
    if (parts[0] == "store") return store_workload();
    if (parts[0] == "share") return share_workload(cpus[1]);
  }
  return mistake(fmt::format("unknown workload '{}'", request),
                 "give split, count, chase or store with a CPU, as in split@0, or share@0,1");
}

}  // namespace bpfsamp::doctor

#undef HOT
