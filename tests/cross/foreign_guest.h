#pragma once

#include <string>

#include <gmock/gmock.h>

#include "guest/harness/guest.h"
#include "stacks/chains.h"
#include "support/report.h"

namespace bpfsamp::test {

// The architecture that $BPFSAMP_GUEST_ARCH names, as QEMU emulates it.
struct Platform {
  bool is_arm = false;
  std::string compiler;
  Arguments guest_options;
  std::string root;  // The outermost frame of a main thread.
  uint64_t page_size = 0;
  // Names from the CPU's event table.
  std::string cycles;
  std::string instructions;
  // The flags of each build of the stack programs, by the suffix of their names.
  std::map<std::string, std::string> builds;
};

[[nodiscard]] const Platform& platform();
// A glob for the whole stack of a main thread, given its end.
[[nodiscard]] std::string from_main(const std::string& rest);
[[nodiscard]] const Chains& guest_chains();

// A guest for each kernel, with the cross-built programs on its PATH.
class ForeignGuest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  Outcome shell(const std::string& script) { return guest_->shell(script); }
  // The script's stdout. It must succeed.
  std::string output(const std::string& script);
  ReportEvent sample(const std::string& arguments);
  // Where the guest has a program.
  [[nodiscard]] static std::string path_of(const std::string& program);

 private:
  Guest* guest_ = nullptr;
};

}  // namespace bpfsamp::test
