#pragma once

#include "../symbols/programs.h"
#include "support/report.h"

namespace bpfsamp::test {

using testing::Contains;
using testing::Gt;
using testing::HasSubstr;
using testing::Pair;
using testing::StartsWith;

class Naming : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_SAMPLING();
    unsetenv("DEBUGINFOD_URLS");
  }

  // Samples the user time of a shell script, which runs in the folder.
  [[nodiscard]] ReportEvent sample_script(const std::string& by, const std::string& script,
                                          const std::string& event = "cpu-clock:u") const {
    return sample({"-e", event, "-F", "2000", "--by", by, "--", "sh", "-ec",
                   "cd " + folder.path() + "; exec >/dev/null; " + script});
  }

  // The same in mount and PID namespaces of its own.
  [[nodiscard]] ReportEvent sample_container(const std::string& by,
                                             const std::string& script) const {
    return sample_script(by, "unshare -mpf sh -e " + folder.write("inside", script));
  }

  // Starts a program that spins, lets `meanwhile` change its files, and only then samples it.
  [[nodiscard]] Tally sample_after(const std::string& path, const std::string& mode,
                                   const std::string& meanwhile) const {
    const Child child({path, mode, "100000"});
    EXPECT_TRUE(eventually([&] { return child.out() == "ready\n"; })) << child.err();
    output_of(fmt::format("cd {}; PID={}; {}", folder.path(), child.pid(), meanwhile));
    return sample({"-e", "cpu-clock:u", "-F", "2000", "--by", "sym", "-p",
                   std::to_string(child.pid()), "-d", "700ms"})
        .by("sym");
  }

  TempDir folder;
};

// The key that has more than half of the samples; else all of them, to be shown.
inline std::string majority(const Tally& tally) {
  uint64_t total = 0;
  for (const auto& [key, samples] : tally) total += samples;
  for (const auto& [key, samples] : tally) {
    if (samples * 2 > total) return key;
  }
  return testing::PrintToString(tally);
}

}  // namespace bpfsamp::test
