#include "doctor/verdicts.h"

#include <cmath>
#include <optional>
#include <set>

#include <fmt/core.h>

#include "doctor/workloads.h"

namespace bpfsamp::doctor {
namespace {

constexpr uint64_t kFewestSamples = 30;
constexpr double kNearlyAll = 0.9;

Verdict pass_if(bool holds, std::string detail) {
  return {holds ? Verdict::State::kPass : Verdict::State::kFail, std::move(detail)};
}

Verdict too_few(uint64_t samples) {
  return pass_if(false, fmt::format("only {} samples are in the workload's loop", samples));
}

Verdict judge_share(const Observation& all, double least, std::string_view claim,
                    const SeenTest& test, uint64_t fewest = kFewestSamples) {
  const uint64_t samples = all.samples();
  if (samples < fewest) return too_few(samples);
  const uint64_t right = all.where(test).samples();
  const bool enough = static_cast<double>(right) >= least * static_cast<double>(samples);
  return pass_if(enough, fmt::format("{} of {} {}{}", right, samples, claim,
                                     enough ? "" : fmt::format("; {}% should", 100 * least)));
}

Observation in_either_loop(const Observation& split) {
  return split.where(
      [&](const Seen& seen) { return split.is_in("heavy", seen) || split.is_in("light", seen); });
}

uint64_t mark_of(const Observation& split, const Seen& seen) {
  return split.is_in("heavy", seen) ? kHeavyMark : kLightMark;
}

// Which of a round's four loads reads this address.
std::optional<uint64_t> load_number(const Observation& chase, const Seen& seen) {
  const uint64_t address = seen.number("addr");
  const bool is_link = address >= chase.facts.at("links") && address < chase.facts.at("links_end");
  return is_link && address % 16 == 8 ? std::optional(address % 64 / 16) : std::nullopt;
}

}  // namespace

Verdict judge_split(const Observation& split) {
  const uint64_t samples = in_either_loop(split).samples();
  if (samples < kFewestSamples || 2 * samples < split.samples()) return too_few(samples);
  const auto count = static_cast<double>(samples);
  const double share = static_cast<double>(split.in("heavy").samples()) / count;
  const double tolerance = 0.02 + 4 * std::sqrt(kHeavyShare * (1 - kHeavyShare) / count);
  return pass_if(std::abs(share - kHeavyShare) <= tolerance,
                 fmt::format("{:.1f}% of {} samples are in the loop that takes {}%", 100 * share,
                             samples, 100 * kHeavyShare));
}

Verdict judge_registers(const Observation& split) {
  return judge_share(in_either_loop(split), kNearlyAll, "samples have the planted value",
                     [&](const Seen& seen) {
                       return seen.number("reg." BPFSAMP_MARKED_REGISTER) == mark_of(split, seen);
                     });
}

Verdict judge_vectors(const Observation& split) {
  if (split.vector_source != "pebs") {
    return {Verdict::State::kSkip, "this CPU's records have no XMM registers"};
  }
  return judge_share(in_either_loop(split), kNearlyAll, "samples have the planted lanes",
                     [&](const Seen& seen) {
                       return seen.number("xmm7.u64[0]") == mark_of(split, seen) &&
                              seen.number("xmm7.u64[1]") == ~mark_of(split, seen);
                     });
}

Verdict judge_count(const Observation& count) {
  if (count.throttled) {
    return {Verdict::State::kSkip, "throttled; raise kernel.perf_event_max_sample_rate"};
  }
  uint64_t total = 0;
  for (const Seen& seen : count.in("heavy").rows) total += seen.total;
  return pass_if(std::abs(static_cast<double>(total) / kCountedInstructions - 1) <= 0.05,
                 fmt::format("{} million reported for a loop of {} million", total / 1'000'000,
                             kCountedInstructions / 1'000'000));
}

Verdict judge_addresses(const Observation& chase) {
  return judge_share(chase.in("chase"), kNearlyAll, "loads have the address of a link",
                     [&](const Seen& seen) { return load_number(chase, seen).has_value(); });
}

// The address tells which instruction it was. A sample that is not exact names the next one.
Verdict judge_instructions(const Observation& chase) {
  const uint64_t first = chase.facts.at("first_load");
  if (first == 0) return {Verdict::State::kSkip, "checked only on x86-64"};
  return judge_share(chase.in("chase"), kNearlyAll, "loads name the instruction of their address",
                     [&](const Seen& seen) {
                       const auto load = load_number(chase, seen);
                       const uint64_t skid = seen.number("exact") == 0 ? 1 : 0;
                       return load && seen.number("ip") == first + (*load + skid) * kLoadBytes;
                     });
}

// Up to a quarter of the links fit the caches, and the CPU may miss some of the others' data.
Verdict judge_latency(const Observation& chase) {
  return judge_share(chase.in("chase"), 0.5, "loads from memory take 60 to 10,000 cycles",
                     [](const Seen& seen) {
                       return seen.number("latency") >= 60 && seen.number("latency") <= 10'000;
                     });
}

Verdict judge_levels(const Observation& chase) {
  static const std::set<std::string> kBeyond = {"RAM", "PMEM", "CXL", "L3 miss", "L4", "MSC"};
  return judge_share(
      chase.in("chase"), 0.5, "loads from memory are reported beyond L3", [](const Seen& seen) {
        return kBeyond.contains(seen.keys.at("mem.level")) || seen.number("mem.remote") == 1;
      });
}

Verdict judge_stores(const Observation& store) {
  return judge_share(
      store.in("store"), kNearlyAll, "samples are stores to the written variable",
      [&](const Seen& seen) {
        return seen.number("addr") == store.facts.at("written") &&
               seen.keys.at("mem.op") == "store";
      },
      /*fewest=*/5);
}

// How often a load finds the line elsewhere depends on the CPU. Where it does so must be right.
Verdict judge_sharing(const Observation& share) {
  constexpr uint64_t kFewestHits = 5;
  const Observation loads = share.in("share");
  const Observation modified =
      loads.where([](const Seen& seen) { return seen.keys.at("mem.snoop") == "HITM"; });
  if (modified.samples() < kFewestHits) {
    return pass_if(false, fmt::format("only {} of {} loads found a line modified by another core",
                                      modified.samples(), loads.samples()));
  }
  return judge_share(
      modified, kNearlyAll, "HITM loads are in the shared line",
      [&](const Seen& seen) { return seen.number("addr") - share.facts.at("line") < 64; },
      kFewestHits);
}

}  // namespace bpfsamp::doctor
