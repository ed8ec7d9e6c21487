#pragma once

#include "run/fixture.h"

namespace bpfsamp::test {

class Calls : public Sampling {
 protected:
  static std::string callee() { return build_path("tests/calls/callee"); }
  static std::string uprobe(const std::string& name) { return "uprobe:" + callee() + ':' + name; }

  // The command must come to its end unharmed.
  ReportEvent record(const Arguments& options, const Arguments& command) {
    const Outcome outcome = run(run_to_file(options + Arguments{"--"} + command));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, testing::StartsWith("done"));
    return saved();
  }
};

}  // namespace bpfsamp::test
