#pragma once

#include <cstdint>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "datatypes/flow_graph.h"
#include "datatypes/layout.h"

namespace bpfsamp::datatypes {

// While some code runs, the `size` bytes at anchor + offset are those from `object` on.
struct Fact {
  static constexpr uint8_t kCfa = 17;

  CodeRange code{};          // If it is empty, it holds just before the instruction at its start.
  uint8_t anchor = 0;        // A register or kCfa.
  bool is_in_frame = false;  // The anchor is the frame's base or sp.
  bool is_variable = false;  // Else a variable only points there.
  int depth = 0;             // Of its scope.
  int64_t offset = 0;
  int64_t size = 0;
  Value object;
};

// What the DWARF entries of one function say, with those of the calls inlined into it.
struct FunctionFacts {
  std::vector<CodeRange> code;                       // The first has the entry.
  std::vector<Fact> facts;                           // Those of outer scopes first.
  absl::flat_hash_map<uint64_t, Dwarf_Die> callees;  // By return address.
  // LLVM counts from sp as it is between calls, even while arguments are being pushed.
  bool counts_from_settled_sp = false;

  [[nodiscard]] static FunctionFacts read(EntryIndex::Function function, uint64_t lowest_code,
                                          TypeTable& types, Layout& layout);
};

}  // namespace bpfsamp::datatypes
