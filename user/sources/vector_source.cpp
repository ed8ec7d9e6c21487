#include "sources/vector_source.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include <fmt/core.h>
#include "sources/kinds.h"

namespace bpfsamp::sources {
namespace {

// Bits of sample_regs_intr. The SIMD interface gives those of PEBS's XMM another meaning.
constexpr uint64_t kPebsXmmBits = 0xffffffffULL << 32;
constexpr uint64_t kIpBit = 1 << 8;
constexpr uint64_t kExtendedBits = 0xffffULL << 24;
constexpr uint64_t kShadowStackBit = 1ULL << 40;

bool uses_set(const query::Plan& plan, query::RegisterSet set) {
  return std::ranges::count(plan.fields, set, &query::FieldUse::registers) > 0;
}

// The kernel samples only whole sets.
void ask_for_simd(VectorSampling& vectors, const query::Plan& plan) {
  using Set = query::RegisterSet;
  SimdFields& simd = vectors.simd.emplace();
  simd.vector_words = uses_set(plan, Set::kZmm)   ? 8
                      : uses_set(plan, Set::kYmm) ? 4
                      : uses_set(plan, Set::kXmm) ? 2
                                                  : 0;
  if (simd.vector_words != 0)
    simd.vectors_at_interrupt = simd.vector_words == 8 ? 0xffffffff : 0xffff;
  if (uses_set(plan, Set::kMask)) {
    simd.predicate_words = 1;
    simd.predicates_at_interrupt = 0xff;
  }
  vectors.register_mask = kIpBit | (uses_set(plan, Set::kExtended) ? kExtendedBits : 0) |
                          (uses_set(plan, Set::kShadowStack) ? kShadowStackBit : 0);
}

bool opens_everywhere(const VectorSampling& vectors, const events::Event& event,
                      const VectorProbe& probe) {
  return std::ranges::all_of(event.counters, [&](const events::Counter& counter) {
    SimdAttr request = vectors.request(counter.attr);
    request.attr.sample_period = 1 << 20;
    request.attr.disabled = 1;
    if (counter.highest_precision) request.attr.precise_ip = 1;
    return probe(request, counter);
  });
}

bool counts_only_in_kernel(const events::Event& event) {
  const perf_event_attr& attr = event.counters.front().attr;
  return attr.exclude_user != 0 || is_scheduler_event(attr);
}

vector_settings places_of(const query::Plan& plan) {
  vector_settings settings{.word_count = static_cast<__u32>(plan.vector_words.size())};
  std::ranges::transform(plan.vector_words, settings.places, place_of);
  return settings;
}

}  // namespace

std::string VectorSampling::source_name() const {
  constexpr const char* kNames[] = {"", "pebs", "simd", "switch-out"};
  return kNames[settings.source];
}

SimdAttr VectorSampling::request(const perf_event_attr& attr) const {
  SimdAttr request{.earlier_members = {}};
  std::memcpy(request.earlier_members, &attr,
              std::min(sizeof attr, sizeof request.earlier_members));
  request.attr.size = sizeof request.earlier_members;
  if (register_mask != 0) {
    request.attr.sample_type |= PERF_SAMPLE_REGS_INTR;
    request.attr.sample_regs_intr |= register_mask;
  }
  if (simd) {
    request.attr.size = sizeof request;
    request.simd = *simd;
  }
  return request;
}

bool kernel_accepts(SimdAttr& request, const events::Counter& counter) {
  return perf_open(request.attr,
                   {.pid = 0, .cpu = counter.cpus.empty() ? -1 : counter.cpus.front()})
      .valid();
}

Result<VectorSampling> choose_vector_source(const events::Event& event, const query::Plan& plan,
                                            const VectorCpu& cpu, const VectorProbe& probe) {
  TRY(cpu.check(plan));
  VectorSampling vectors{places_of(plan)};
  vector_settings& chosen = vectors.settings;

  const bool only_xmm = std::all_of(chosen.places, chosen.places + chosen.word_count,
                                    [](vector_place place) { return place.bank == BANK_XMM; });
  chosen.source = VECTORS_PEBS;
  vectors.register_mask = kPebsXmmBits;
  if (only_xmm && event.counters.front().attr.precise_ip > 0 &&
      opens_everywhere(vectors, event, probe)) {
    return vectors;
  }
  chosen.source = VECTORS_SIMD;
  ask_for_simd(vectors, plan);
  if (opens_everywhere(vectors, event, probe)) return vectors;
  return vectors_at_switch(event, plan, cpu);
}

Unexpected fires_only_in_kernel(const events::Event& event, const query::Plan& plan) {
  const auto field = std::ranges::find_if(plan.fields, [](const query::FieldUse& each) {
    return (each.inputs & INPUT_BIT(INPUT_VECTORS)) != 0;
  });
  return mistake(fmt::format("the event '{}' fires only in the kernel, and so does not supply '{}'",
                             event.name, field->name),
                 "use an event that samples user code, such as -e cpu-clock");
}

Result<VectorSampling> vectors_at_switch(const events::Event& event, const query::Plan& plan,
                                         const VectorCpu& cpu) {
  TRY(cpu.check(plan));
  if (counts_only_in_kernel(event)) return fires_only_in_kernel(event, plan);
  vector_settings chosen = places_of(plan);
  chosen.source = VECTORS_SWITCH;
  chosen.own_pid = getpid();
  chosen.has_xsave = cpu.has_xsave;
  std::ranges::copy(cpu.components, chosen.components);
  return VectorSampling{chosen};
}

}  // namespace bpfsamp::sources
