#pragma once

#include "host/tracker.h"

namespace bpfsamp::test {

// A tracker that parses files in the test's own process.
struct Tracked {
  TimedCalls calls;
  Warnings warnings;
  std::vector<uint32_t> forgotten;
  std::vector<pid_t> replaced;
  host::FileTable files{
      calls,
      warnings,
      {[](const Fd& fd, const std::string& /*path*/) { return binary::ElfSummary::of(fd.get()); },
       [this](uint32_t id) { forgotten.push_back(id); }}};
  host::Tracker tracker{
      files, calls, {.on_replaced_code = [this](pid_t pid) { replaced.push_back(pid); }}};
  host::RecordRings::Handle watching;
};

}  // namespace bpfsamp::test
