#pragma once

#include "kernel/objects.h"
#include "query/plan.h"

namespace bpfsamp::kernel {

// The program with script frames that takes over from a native one, while that runs.
class ScriptProgram {
 public:
  // `native` has been loaded for that query and those settings.
  ScriptProgram(SamplingObject native, const char* name, const settings& chosen, query::Plan plan)
      : native_(std::move(native)), name_(name), settings_(chosen), plan_(std::move(plan)) {}

  [[nodiscard]] Status load() const;

 private:
  SamplingObject native_;
  const char* name_;
  settings settings_;
  query::Plan plan_;
};

}  // namespace bpfsamp::kernel
