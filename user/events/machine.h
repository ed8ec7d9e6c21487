#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "events/pmu.h"
#include "events/resolve.h"
#include "events/tables.h"

namespace bpfsamp::events {

// The PMUs and event tables of this machine, or of the one that the options describe.
class Machine {
 public:
  // Only checks the options. A software event needs no more.
  [[nodiscard]] static Result<Machine> open(const MachineOptions& options);
  // Reads the PMUs, once. The functions below `options` need it.
  [[nodiscard]] Status load();

  [[nodiscard]] const std::string& sysfs() const { return sysfs_; }
  [[nodiscard]] std::string devices() const { return sysfs_ + "/bus/event_source/devices"; }
  [[nodiscard]] const MachineOptions& options() const { return options_; }

  [[nodiscard]] const CpuId& cpu() const { return cpu_; }
  // Of an uncore PMU only the name is read.
  [[nodiscard]] const std::vector<Pmu>& pmus() const { return pmus_; }
  [[nodiscard]] std::vector<const Pmu*> cores() const;
  // As in perf, a trailing number may be left out; "cpu" is every core PMU.
  [[nodiscard]] std::vector<const Pmu*> pmus_named(const std::string& name) const;
  [[nodiscard]] const Pmu* pmu(const std::string& name) const;
  [[nodiscard]] Result<const EventTable*> table(const CpuId& id) { return tables_.for_cpu(id); }

 private:
  explicit Machine(const MachineOptions& options)
      : options_(options),
        sysfs_(options.sysfs.empty() ? "/sys" : options.sysfs),
        tables_(options.event_tables) {}

  [[nodiscard]] Status read_pmus();
  void identify_cores();

  MachineOptions options_;
  std::string sysfs_;
  Tables tables_;
  CpuId cpu_;
  std::vector<Pmu> pmus_;
  bool loaded_ = false;
};

}  // namespace bpfsamp::events
