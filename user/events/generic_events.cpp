#include "events/generic_events.h"

#include <linux/perf_event.h>

#include <array>
#include <span>

#include <fmt/core.h>

#include "base/text.h"

namespace bpfsamp::events {
namespace {

// Spellings are separated by spaces, with the usual one first. An entry's index is its number.
struct Spelled {
  std::string_view spellings;
  std::string_view description;

  [[nodiscard]] std::string_view name() const { return spellings.substr(0, spellings.find(' ')); }
};

constexpr auto kSoftwareEvents = std::to_array<Spelled>({
    {"cpu-clock", "A timer on each CPU; the period is in nanoseconds"},
    {"task-clock", "A timer that follows the task; the period is in nanoseconds"},
    {"page-faults faults", "Page faults"},
    {"context-switches cs", "A task leaves its CPU"},
    {"cpu-migrations migrations", "A task moves to another CPU"},
    {"minor-faults", "Page faults served from memory"},
    {"major-faults", "Page faults that waited for I/O"},
    {"alignment-faults", "Unaligned accesses that the kernel completed"},
    {"emulation-faults", "Instructions that the kernel emulated"},
    {"dummy", "Never occurs"},
    {"bpf-output", "Records that BPF programs write; never occurs by itself"},
    {"cgroup-switches", "A CPU changes to a task of another cgroup"},
});

constexpr auto kHardwareEvents = std::to_array<Spelled>({
    {"cycles cpu-cycles", "Core clock cycles"},
    {"instructions", "Retired instructions"},
    {"cache-references", "Cache accesses, usually to the last level"},
    {"cache-misses", "Cache misses, usually in the last level"},
    {"branches branch-instructions", "Retired branches"},
    {"branch-misses", "Mispredicted branches"},
    {"bus-cycles", "Bus clock cycles"},
    {"stalled-cycles-frontend idle-cycles-frontend", "Cycles in which nothing was issued"},
    {"stalled-cycles-backend idle-cycles-backend", "Cycles in which nothing retired"},
    {"ref-cycles", "Cycles at the nominal frequency"},
});

constexpr auto kCaches = std::to_array<Spelled>({
    {"L1-dcache l1-d l1d l1-data", "Level 1 data cache"},
    {"L1-icache l1-i l1i l1-instruction", "Level 1 instruction cache"},
    {"LLC l2", "Last-level cache"},
    {"dTLB d-tlb data-tlb", "Data TLB"},
    {"iTLB i-tlb instruction-tlb", "Instruction TLB"},
    {"branch branches bpu btb bpc", "Branch predictor"},
    {"node", "Local memory"},
});
constexpr auto kCacheOperations = std::to_array<Spelled>({
    {"load loads read", "loads"},
    {"store stores write", "stores"},
    {"prefetch prefetches speculative-read speculative-load", "prefetches"},
});
constexpr auto kCacheResults =
    std::to_array<Spelled>({{"refs reference ops access"}, {"misses miss"}});

bool cache_has_operation(uint64_t cache, uint64_t operation) {
  if (cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU) {
    return operation == PERF_COUNT_HW_CACHE_OP_READ;
  }
  return cache != PERF_COUNT_HW_CACHE_L1I || operation != PERF_COUNT_HW_CACHE_OP_WRITE;
}

GenericEvent cache_event(uint64_t cache, uint64_t operation, uint64_t result) {
  const Spelled& verb = kCacheOperations[operation];
  const bool misses = result == PERF_COUNT_HW_CACHE_RESULT_MISS;
  return {misses ? fmt::format("{}-{}-misses", kCaches[cache].name(), verb.name())
                 : fmt::format("{}-{}", kCaches[cache].name(), verb.description),
          PERF_TYPE_HW_CACHE, cache | operation << 8 | result << 16,
          fmt::format("{}: {}{}", kCaches[cache].description, verb.description,
                      misses ? " that missed" : "")};
}

// Removes a leading spelling and its dash from `text`.
std::optional<uint64_t> take_spelling(std::span<const Spelled> entries, std::string_view& text) {
  for (size_t i = 0; i < entries.size(); ++i) {
    for (const std::string_view spelling : split(entries[i].spellings, ' ')) {
      const std::string word = lower_case(spelling);
      if (text != word && !text.starts_with(word + '-')) continue;
      text.remove_prefix(std::min(text.size(), word.size() + 1));
      return i;
    }
  }
  return std::nullopt;
}

std::optional<GenericEvent> find_cache_event(std::string_view name) {
  if (name.ends_with('-')) return std::nullopt;
  const auto cache = take_spelling(kCaches, name);
  if (!cache) return std::nullopt;
  auto operation = take_spelling(kCacheOperations, name);
  const auto result = take_spelling(kCacheResults, name);
  if (!operation) operation = take_spelling(kCacheOperations, name);
  if (!name.empty() || !cache_has_operation(*cache, operation.value_or(0))) return std::nullopt;
  return cache_event(*cache, operation.value_or(0), result.value_or(0));
}

GenericEvent numbered_event(std::span<const Spelled> entries, uint32_t type, uint64_t number) {
  return {std::string(entries[number].name()), type, number,
          std::string(entries[number].description)};
}

std::optional<GenericEvent> find_numbered_event(std::span<const Spelled> entries, uint32_t type,
                                                std::string_view name) {
  for (size_t i = 0; i < entries.size(); ++i) {
    for (const std::string_view spelling : split(entries[i].spellings, ' ')) {
      if (spelling == name) return numbered_event(entries, type, i);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<GenericEvent> find_generic_event(std::string_view name) {
  if (auto event = find_numbered_event(kSoftwareEvents, PERF_TYPE_SOFTWARE, name)) return event;
  if (auto event = find_numbered_event(kHardwareEvents, PERF_TYPE_HARDWARE, name)) return event;
  if (name.starts_with('r')) {
    if (const auto code = parse_digits(name.substr(name.starts_with("r0x") ? 3 : 1), 16)) {
      return GenericEvent{std::string(name), PERF_TYPE_RAW, *code};
    }
  }
  return find_cache_event(name);
}

std::vector<GenericEvent> generic_events() {
  std::vector<GenericEvent> events;
  for (size_t i = 0; i < kSoftwareEvents.size(); ++i) {
    events.push_back(numbered_event(kSoftwareEvents, PERF_TYPE_SOFTWARE, i));
  }
  for (size_t i = 0; i < kHardwareEvents.size(); ++i) {
    events.push_back(numbered_event(kHardwareEvents, PERF_TYPE_HARDWARE, i));
  }
  for (size_t cache = 0; cache < kCaches.size(); ++cache) {
    for (size_t operation = 0; operation < kCacheOperations.size(); ++operation) {
      if (!cache_has_operation(cache, operation)) continue;
      events.push_back(cache_event(cache, operation, PERF_COUNT_HW_CACHE_RESULT_ACCESS));
      events.push_back(cache_event(cache, operation, PERF_COUNT_HW_CACHE_RESULT_MISS));
    }
  }
  return events;
}

}  // namespace bpfsamp::events
