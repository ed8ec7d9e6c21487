#pragma once

#include <optional>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "runtimes/runtime.h"

namespace bpfsamp::runtimes {

// The tables in which HotSpot describes its own structures to debuggers.
class VmStructs {
 public:
  // Its values are the addresses of the tables' symbols.
  [[nodiscard]] static RuntimeFile describe(const binary::ElfFile& elf);

  VmStructs(const RuntimeFile& file, Memory& memory, uint64_t anchor_address);

  // Of "Type::member", an offset or, for a static one, its distance from the anchor. Of "Type", its
  // size.
  [[nodiscard]] std::optional<int64_t> find(std::string_view name) const;
  // The first that there is. If none, lacking() tells.
  [[nodiscard]] int64_t need(std::initializer_list<std::string_view> names);
  [[nodiscard]] const std::string& lacking() const { return lacking_; }

 private:
  absl::flat_hash_map<std::string, int64_t> entries_;
  std::string lacking_;
};

}  // namespace bpfsamp::runtimes
