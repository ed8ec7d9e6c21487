#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/files.h"
#include "base/text.h"
#include "support/paths.h"
#include "support/report.h"
#include "support/results.h"

namespace bpfsamp::test {

using testing::AllOf;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;

inline std::string workload() { return build_path("tests/run/workload"); }

inline std::string address_of(const std::string& symbol) {
  return "0x" + std::string(trim(shell(fmt::format("nm {} | awk '$3 == \"{}\" {{print $1}}'",
                                                   workload(), symbol))
                                     .out));
}

// An event for each call of the workload's probe().
inline std::string probe_event() { return "mem:" + address_of("probe") + ":x"; }

inline Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Sampling : public testing::Test {
 protected:
  void SetUp() override { SKIP_UNLESS_SAMPLING(); }

  // The workload, waiting until go().
  [[nodiscard]] Arguments waiting(const Arguments& steps) const {
    return Arguments{"env", "GO=" + folder / "go", workload()} + steps;
  }
  void go() const { folder.write("go", ""); }
  static void await_ready(const Child& child) {
    ASSERT_TRUE(eventually([&] { return child.out().find("ready") != std::string::npos; }))
        << child.err();
  }
  // The drain thread starts once the counters are on.
  static void await_sampling(const Child& sampler) {
    ASSERT_TRUE(eventually([&] {
      return shell(fmt::format("grep -q drain /proc/{}/task/*/comm", sampler.pid())).status == 0;
    })) << sampler.err();
  }
  [[nodiscard]] Arguments run_to_file(const Arguments& options) const {
    return Arguments{build_path("bpfsamp"), "run", "-o", folder / "out.json"} + options;
  }
  [[nodiscard]] ReportEvent saved() const {
    return parse_report(must(read_file(folder / "out.json"))).at(0);
  }

  TempDir folder;
};

}  // namespace bpfsamp::test
