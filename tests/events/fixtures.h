#pragma once

#include <map>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "events/resolve.h"
#include "support/paths.h"
#include "support/results.h"

namespace bpfsamp::events {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

inline constexpr const char* kSkylake = "GenuineIntel-6-5E-3";
inline constexpr const char* kSapphireRapids = "GenuineIntel-6-8F-8";
inline constexpr const char* kAlderLake = "GenuineIntel-6-97-2";
inline constexpr const char* kPantherLake = "GenuineIntel-6-CC-2";
inline constexpr const char* kZen3 = "AuthenticAMD-25-1-1";
inline constexpr const char* kJaguar = "AuthenticAMD-22-0-1";

inline Event event_of(const std::string& spec, const MachineOptions& machine = {}) {
  const std::vector<Event> events = test::must(resolve({spec}, machine));
  EXPECT_EQ(events.size(), 1) << spec;
  return events.at(0);
}

inline Counter counter_of(const std::string& spec, const MachineOptions& machine = {}) {
  const std::vector<Counter> counters = event_of(spec, machine).counters;
  EXPECT_EQ(counters.size(), 1) << spec;
  return counters.at(0);
}

inline std::string refusal(const std::string& spec, const MachineOptions& machine = {}) {
  return test::error_of(resolve({spec}, machine));
}

// A copy of some machine's /sys.
class FakeSysfs {
 public:
  using Files = std::map<std::string, std::string>;

  FakeSysfs& pmu(const std::string& name, int type, const Files& files = {}) {
    const std::string folder = "bus/event_source/devices/" + name + '/';
    root_.write(folder + "type", std::to_string(type) + '\n');
    for (const auto& [file, text] : files) root_.write(folder + file, text + '\n');
    return *this;
  }

  FakeSysfs& intel_pmu(const std::string& name, int type, Files files = {}) {
    files.insert({{"format/event", "config:0-7"},
                  {"format/umask", "config:8-15"},
                  {"format/edge", "config:18"},
                  {"format/cmask", "config:24-31"},
                  {"format/ldlat", "config1:0-15"},
                  {"caps/max_precise", "3"}});
    return pmu(name, type, files);
  }

  void write(const std::string& path, const std::string& text) const { root_.write(path, text); }
  [[nodiscard]] MachineOptions with(const std::string& cpuid) const {
    return {cpuid, root_.path()};
  }

 private:
  test::TempDir root_;
};

}  // namespace bpfsamp::events
