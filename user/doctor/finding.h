#pragma once

#include <string>
#include <vector>

namespace bpfsamp::doctor {

struct Finding {
  enum class State { kOk, kLimited, kFailed };

  std::string topic;
  State state = State::kOk;
  std::string detail;
  std::string fix;  // Set unless all is well.
};

using Findings = std::vector<Finding>;

}  // namespace bpfsamp::doctor
