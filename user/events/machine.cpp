#include "events/machine.h"

#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "events/usual_pmus.h"

namespace bpfsamp::events {
namespace {

bool answers_to(const Pmu& pmu, const std::string& name) {
  const std::string own = lower_case(pmu.name);
  if (own == name) return true;
  return own.starts_with(name + '_') && parse_digits(own.substr(name.size() + 1), 10);
}

}  // namespace

Result<Machine> Machine::open(const MachineOptions& options) {
  for (const auto& [option, path] :
       {std::pair{"--sysfs", options.sysfs}, {"--event-tables", options.event_tables}}) {
    if (!path.empty() && access((path + "/.").c_str(), R_OK) != 0) {
      return mistake(system_failure(fmt::format("{} {}", option, path)).value().cause);
    }
  }
  Machine machine(options);
  if (!options.cpuid.empty()) machine.cpu_ = TRY(parse_cpuid(options.cpuid));
  return machine;
}

Status Machine::load() {
  if (loaded_) return {};
  if (!options_.cpuid.empty() && options_.sysfs.empty()) {
    pmus_ = usual_pmus(cpu_, *TRY(table(cpu_)));
  } else {
    TRY(read_pmus());
    identify_cores();
  }
  // Big cores, which the kernel gives the raw type, come first.
  std::ranges::sort(pmus_, {},
                    [](const Pmu& pmu) { return std::pair(pmu.type != PERF_TYPE_RAW, pmu.name); });
  loaded_ = true;
  return {};
}

Status Machine::read_pmus() {
  pmus_.clear();
  for (const std::string& name : list_directory(devices())) {
    const Pmu::Kind kind = read_pmu_kind(devices(), name);
    if (kind == Pmu::Kind::kUncore) {
      pmus_.push_back({.name = name, .kind = kind});
      continue;
    }
    Pmu pmu = TRY(read_pmu(devices(), name));
    // A hybrid PMU stays registered when all its CPUs are offline or disabled.
    if (!pmu.is_core() || name == "cpu" || !pmu.cpus.empty()) pmus_.push_back(std::move(pmu));
  }
  return {};
}

void Machine::identify_cores() {
  const bool given = !options_.cpuid.empty();
  if (!given) cpu_ = read_midr(sysfs_, 0).value_or(host_cpuid());
  const bool mixed = cpu_.arch == Arch::kArm64 && cores().size() > 1;
  for (Pmu& pmu : pmus_) {
    if (!pmu.is_core()) continue;
    pmu.cpu = cpu_;
    if (cpu_.arch == Arch::kPowerPc) add_marked_aliases(pmu);
    if (!mixed) continue;
    for (const int cpu : pmu.cpus) {
      if (const auto midr = read_midr(sysfs_, cpu)) {  // An offline CPU has none.
        pmu.cpu = *midr;
        break;
      }
    }
  }
}

std::vector<const Pmu*> Machine::cores() const {
  std::vector<const Pmu*> found;
  for (const Pmu& pmu : pmus_) {
    if (pmu.is_core()) found.push_back(&pmu);
  }
  return found;
}

const Pmu* Machine::pmu(const std::string& name) const {
  const auto found = std::ranges::find(pmus_, name, &Pmu::name);
  return found == pmus_.end() ? nullptr : &*found;
}

std::vector<const Pmu*> Machine::pmus_named(const std::string& name) const {
  if (name == "cpu" && pmu(name) == nullptr) return cores();
  std::vector<const Pmu*> found;
  for (const Pmu& pmu : pmus_) {
    if (answers_to(pmu, name)) found.push_back(&pmu);
  }
  return found;
}

}  // namespace bpfsamp::events
