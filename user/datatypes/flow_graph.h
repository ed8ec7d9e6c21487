#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "datatypes/image.h"
#include "datatypes/x86_operation.h"

namespace bpfsamp::datatypes {

struct CodeRange {
  uint64_t start;
  uint64_t end;
};

// The instructions of one function, in basic blocks.
class FlowGraph {
 public:
  static constexpr uint64_t kMaxCodeBytes = 512 << 10;

  struct Block {
    uint32_t first = 0;  // Into operations().
    uint32_t end = 0;
    std::vector<uint32_t> successors;
    std::vector<uint32_t> predecessors;
    bool is_root = false;       // The entry, or reached in some way that is not known.
    bool is_loop_head = false;  // A predecessor comes later in order().
  };

  // The function is entered at the start of the first range. It is left empty if it is too large.
  FlowGraph(Image& image, std::vector<CodeRange> ranges,
            const std::function<bool(const Operation& call)>& returns);

  [[nodiscard]] const std::vector<Operation>& operations() const { return operations_; }
  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }
  // Of blocks: the entry, and then each after its predecessors, except in loops.
  [[nodiscard]] const std::vector<uint32_t>& order() const { return order_; }
  // The first operation at or after an address.
  [[nodiscard]] uint32_t first_from(uint64_t address) const;
  [[nodiscard]] std::span<const Operation> operations_of(const Block& block) const {
    return std::span(operations_).subspan(block.first, block.end - block.first);
  }

 private:
  using Targets = std::vector<uint32_t>;  // Operations.

  [[nodiscard]] std::optional<uint32_t> index_of(uint64_t address) const;
  [[nodiscard]] std::optional<uint64_t> table_of(const Image& image, uint32_t jump,
                                                 uint16_t& entry_size);
  [[nodiscard]] Targets table_targets(Image& image, uint32_t jump,
                                      const std::vector<uint64_t>& data);
  void cut_blocks(const std::vector<Targets>& jumps, const std::vector<bool>& falls_through,
                  uint32_t entry);
  void add_to_order(uint32_t root, std::vector<uint32_t>& root_of);

  std::vector<Operation> operations_;  // By address.
  std::vector<Block> blocks_;
  std::vector<uint32_t> order_;
  size_t table_entries_left_ = 1'000'000;
};

}  // namespace bpfsamp::datatypes
