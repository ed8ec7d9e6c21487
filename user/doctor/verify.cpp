#include "doctor/verify.h"

#include <sched.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "doctor/workloads.h"
#include "events/catalog.h"
#include "events/cpuid.h"

namespace bpfsamp::doctor {
namespace {

struct Feature {
  std::string name;
  Verdict (*judge)(const Observation&);
};

// One run of a workload, and the features that it shows.
struct Experiment {
  std::string workload;
  std::string event;
  std::string by;
  std::vector<Feature> features;
  bool events::Supplies::* needs = nullptr;
  std::string rate = "-F2000";
};

std::vector<Experiment> experiments() {
  using events::Supplies;
  const std::string marked = "ip,reg." BPFSAMP_MARKED_REGISTER;
  return {
      {"split", "cycles:u", marked, {{"cycles", judge_split}, {"registers", judge_registers}}},
      {"count", "instructions:u", "ip", {{"instructions", judge_count}}, nullptr, "-c2000003"},
      {"split",
       "cycles:uP",
       marked,
       {{"precise cycles", judge_split}, {"precise registers", judge_registers}},
       &Supplies::precise},
      {"split",
       "cycles:uP",
       "ip,xmm7.u64[0],xmm7.u64[1]",
       {{"vector registers", judge_vectors}},
       &Supplies::precise},
      {"chase",
       "mem-loads:u",
       "ip,exact,addr,latency,mem.level,mem.remote",
       {{"data addresses", judge_addresses},
        {"precise ip", judge_instructions},
        {"latency", judge_latency},
        {"cache levels", judge_levels}},
       &Supplies::memory},
      {"store", "mem-stores:u", "ip,addr,mem.op", {{"stores", judge_stores}}, &Supplies::memory},
      {"share",
       "mem-loads:u",
       "ip,addr,mem.snoop",
       {{"false sharing", judge_sharing}},
       &Supplies::memory}};
}

bool has_cpu(const CpuList& cpus, int cpu) { return std::ranges::binary_search(cpus, cpu); }

bool counts_on(const events::Counter& counter, int cpu) {
  return counter.cpus.empty() || has_cpu(counter.cpus, cpu);
}

Result<CpuList> usable_cpus() {
  CpuList cpus = TRY(online_cpus());
  std::vector<cpu_set_t> sets(TRY(possible_cpus()).back() / CPU_SETSIZE + 1);
  const size_t size = sets.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, size, sets.data()) != 0) return system_failure("sched_getaffinity");
  std::erase_if(cpus, [&](int cpu) { return !CPU_ISSET_S(cpu, size, sets.data()); });
  return cpus;
}

// Threads of one core, and E-cores of one cluster, pass a line on without a snoop.
Result<int> partner_of(int cpu, const CpuList& usable) {
  const std::string l2 = fmt::format("/sys/devices/system/cpu/cpu{}/cache/index2", cpu);
  const CpuList near =
      read_value(l2 + "/shared_cpu_list").and_then(parse_cpu_list).value_or(CpuList{});
  for (const int other : usable) {
    if (other != cpu && !has_cpu(near, other)) return other;
  }
  return failure("it takes two CPUs that share no L2 cache");
}

// Zen 3's IBS does not say whether a line was modified, and POWER's sources are another matter.
bool reports_hitm(const events::Counter& counter) {
  if (counter.driver != events::Counter::Driver::kIbs) {
    return counter.driver == events::Counter::Driver::kIntel;
  }
  const std::string cpuid = events::host_cpuid().text;
  return !glob_matches("AuthenticAMD-25-?-*", cpuid) &&
         !glob_matches("AuthenticAMD-25-[2-5]?-*", cpuid);
}

// Then it is bpfsamp's fault, and not the machine's, if the event does not resolve.
bool kernel_offers(const std::string& event) {
  const std::string pmus = "/sys/bus/event_source/devices/";
  return std::ranges::any_of(list_directory(pmus), [&](const std::string& pmu) {
    return read_value(pmus + pmu + "/events/" + event.substr(0, event.find(':'))) &&
           read_value(pmus + pmu + "/caps/max_precise").value_or("0") != "0";
  });
}

// The workload with its CPUs, or why this machine cannot show the features.
Result<std::string> prepare(const Experiment& experiment, int cpu, const CpuList& usable) {
  if (!events::has_core_pmu()) return failure("this machine has no hardware PMU");
  const std::vector<events::Counter> counters =
      TRY(events::resolve({experiment.event})).at(0).counters;
  const auto counter =
      std::ranges::find_if(counters, [cpu](const auto& each) { return counts_on(each, cpu); });
  if (counter == counters.end()) return failure("these cores have no " + experiment.event);
  if (experiment.needs != nullptr && !(counter->supplies.*experiment.needs)) {
    return failure("this PMU has no precise samples");
  }
  if (experiment.by.find("xmm") != std::string::npos &&
      counter->driver != events::Counter::Driver::kIntel) {
    return failure("only PEBS records have XMM registers");
  }
  if (experiment.workload != "share") return fmt::format("{}@{}", experiment.workload, cpu);
  if (!reports_hitm(*counter)) return failure("this CPU does not tell which lines were modified");
  return fmt::format("share@{},{}", cpu, TRY(partner_of(cpu, usable)));
}

std::vector<Verdict> conduct(const Experiment& experiment, int cpu, const CpuList& usable) {
  const size_t count = experiment.features.size();
  if (const auto resolved = events::resolve({experiment.event});
      !resolved && kernel_offers(experiment.event)) {
    return {count, {Verdict::State::kFail, resolved.error().cause}};
  }
  const Result<std::string> workload = prepare(experiment, cpu, usable);
  if (!workload) return {count, {Verdict::State::kSkip, workload.error().cause}};
  const Result<Observation> observation =
      observe({"-e", experiment.event, experiment.rate, "--by", experiment.by, "--filter",
               fmt::format("cpu == {}", cpu)},
              *workload);
  if (!observation) return {count, {Verdict::State::kFail, observation.error().cause}};
  std::vector<Verdict> verdicts;
  for (const Feature& feature : experiment.features)
    verdicts.push_back(feature.judge(*observation));
  return verdicts;
}

// A CPU of each core PMU, with the prefix for its features. The last has the fewest interrupts.
std::map<int, std::string> core_types(const CpuList& usable) {
  const auto cycles = events::resolve({"cycles"});
  if (!cycles || cycles->front().counters.size() < 2) return {{usable.back(), ""}};
  std::map<int, std::string> types;
  for (const events::Counter& counter : cycles->front().counters) {
    const auto cpu = std::find_if(usable.rbegin(), usable.rend(),
                                  [&](int each) { return counts_on(counter, each); });
    if (cpu != usable.rend()) types.emplace(*cpu, counter.pmu + ": ");
  }
  return types;
}

}  // namespace

Status verify_hardware(const VerdictSink& report) {
  const CpuList usable = TRY(usable_cpus());
  for (const auto& [cpu, prefix] : core_types(usable)) {
    for (const Experiment& experiment : experiments()) {
      const std::vector<Verdict> verdicts = conduct(experiment, cpu, usable);
      for (size_t i = 0; i < verdicts.size(); ++i) {
        TRY(report(prefix + experiment.features[i].name, verdicts[i]));
      }
    }
  }
  return {};
}

}  // namespace bpfsamp::doctor
