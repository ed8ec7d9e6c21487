// The names of registers. All names are in lower case.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/arch.h"
#include "base/result.h"
#include "query/plan.h"

namespace bpfsamp::query {

struct GeneralRegister {
  std::string name;
  int index;  // In query_frame::registers.
  int width = 64;
};

// With every spelling, and arg0 to arg5.
[[nodiscard]] std::vector<GeneralRegister> general_registers(Arch arch);

// Lanes of a register that is not in user_pt_regs.
struct VectorField {
  RegisterSet set;
  VectorWord::File file;
  int number;
  int lane_width = 64;
  int first_lane = 0;
  int lanes = 1;
  bool is_float = false;
};

// True also for one that is misspelled or out of range.
[[nodiscard]] bool is_vector_field(std::string_view name, Arch arch);
[[nodiscard]] Result<VectorField> parse_vector_field(std::string_view name, Arch arch);

}  // namespace bpfsamp::query
