// `doctor --verify` passes on a sound PMU, and names each fault of one that lies.
#include <set>

#include "base/text.h"
#include "guest/pmu/on_pmu.h"

namespace bpfsamp::test {
namespace {

using Features = std::set<std::string>;

Features features_with(const std::string& verdict, const std::string& report) {
  Features features;
  for (const std::string_view line : split(report, '\n')) {
    if (line.starts_with(verdict)) features.emplace(trim(line.substr(verdict.size(), 30)));
  }
  return features;
}

TEST_P(OnPmu, DoctorSamplesEachKindOfEvent) {
  const std::string report = sh("bpfsamp doctor");
  for (const std::string topic : {"PMU", "hardware events", "precise samples", "memory samples"}) {
    EXPECT_THAT(report, testing::ContainsRegex("ok +" + topic));
  }
}

TEST_P(OnPmu, VerifyPassesAllThatTheCpuHas) {
  const Outcome outcome = guest().shell("bpfsamp doctor --verify");
  Features lacking;
  if (!cpu().adaptive_pebs) lacking.insert("vector registers");
  if (cpu().original_pebs) lacking.insert("stores");
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_EQ(features_with("skip", outcome.out), lacking) << outcome.out;
  EXPECT_EQ(features_with("pass", outcome.out).size(), 12 * core_types().size() - lacking.size());
}

struct Lie {
  std::string pmu;
  std::string name;
  Features failing;
};

std::ostream& operator<<(std::ostream& out, const Lie& lie) {
  return out << lie.pmu << '_' << lie.name;
}

class OnLyingPmu : public testing::TestWithParam<Lie> {};

TEST_P(OnLyingPmu, VerifyFails) {
  Guest guest({.kernel = "6.1", .pmu = GetParam().pmu, .more = {"--lie", GetParam().name}});
  if (!guest.unavailable().empty()) GTEST_SKIP() << guest.unavailable();
  const Outcome outcome = guest.shell("bpfsamp doctor --verify");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(features_with("FAIL", outcome.out), GetParam().failing) << outcome.out;
}

INSTANTIATE_TEST_SUITE_P(
    Emulated, OnLyingPmu,
    testing::Values(
        Lie{"icelake", "count", {"instructions"}},
        Lie{"icelake", "skid", {"cycles", "instructions"}}, Lie{"icelake", "ip", {"precise ip"}},
        Lie{"icelake", "registers", {"precise registers"}},
        Lie{"icelake", "vectors", {"vector registers"}},
        Lie{"icelake", "address", {"data addresses", "precise ip", "stores"}},
        Lie{"icelake", "latency", {"latency"}}, Lie{"icelake", "level", {"cache levels"}},
        Lie{"icelake", "snoop", {"false sharing"}}, Lie{"icelake", "stores", {"stores"}},
        Lie{"zen4", "ip", {"precise ip"}}, Lie{"zen4", "snoop", {"false sharing"}}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace bpfsamp::test
