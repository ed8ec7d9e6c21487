// What this CPU and kernel keep of a task's registers.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/result.h"
#include "bpfsamp/vectors.h"
#include "query/plan.h"

namespace bpfsamp::sources {

struct VectorCpu {
  uint64_t features = 0;  // A bit for each XSAVE component that tasks can use.
  bool has_xsave = false;
  std::array<xsave_component, XSAVE_COMPONENTS> components{};

  [[nodiscard]] static VectorCpu detect();
  [[nodiscard]] bool has(query::RegisterSet set) const;
  // Refuses a field whose register is absent.
  [[nodiscard]] Status check(const query::Plan& plan) const;
};

// A group of register fields, for people.
struct RegisterGroup {
  std::string fields;
  std::string feature;  // What the machine needs for them.
  bool available;
};

[[nodiscard]] std::vector<RegisterGroup> register_groups(const VectorCpu& cpu);

[[nodiscard]] vector_place place_of(const query::VectorWord& word);

}  // namespace bpfsamp::sources
