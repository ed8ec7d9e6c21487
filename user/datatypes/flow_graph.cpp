#include "datatypes/flow_graph.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "base/byte_reader.h"

namespace bpfsamp::datatypes {
namespace {

using StepKind = unwind::X86Step::Kind;

constexpr uint32_t kUnreached = UINT32_MAX;
constexpr size_t kMaxTableEntries = 4096;

// The static address that an operation names.
std::optional<uint64_t> static_address(const Image& image, const Operation& operation) {
  const Operation::Memory& memory = operation.memory;
  if (memory.space == Operation::Memory::Space::kImage ||
      image.is_absolute_address(memory.displacement))
    return memory.displacement;
  if (image.is_absolute_address(operation.number)) return operation.number;
  return std::nullopt;
}

}  // namespace

FlowGraph::FlowGraph(Image& image, std::vector<CodeRange> ranges,
                     const std::function<bool(const Operation& call)>& returns) {
  if (ranges.empty()) return;
  const uint64_t entry = ranges.front().start;
  std::ranges::sort(ranges, {}, &CodeRange::start);
  uint64_t left = kMaxCodeBytes;
  for (const auto [start, end] : ranges) {
    if (end - start > left || (!operations_.empty() && start < operations_.back().end())) {
      operations_.clear();
      return;
    }
    left -= end - start;
    const std::string code = image.bytes(start, end - start);
    for (size_t at = 0; at < code.size(); at += operations_.back().step.length)
      operations_.push_back(Operation::decode(std::string_view(code).substr(at), start + at));
  }
  const std::optional<uint32_t> first = index_of(entry);
  if (!first) return;

  std::vector<uint64_t> data;
  for (const Operation& operation : operations_) {
    if (const std::optional<uint64_t> address = static_address(image, operation))
      data.push_back(*address);
  }
  std::ranges::sort(data);
  std::vector<Targets> jumps(operations_.size());
  std::vector<bool> falls_through(operations_.size());
  for (uint32_t i = 0; i < operations_.size(); ++i) {
    const Operation& operation = operations_[i];
    const StepKind kind = operation.step.kind;
    falls_through[i] = operation.step.falls_through() && i + 1 < operations_.size() &&
                       operations_[i + 1].address == operation.end() &&
                       (!operation.is_call() || returns(operation));
    if (kind == StepKind::kComputedJump) jumps[i] = table_targets(image, i, data);
    if (kind != StepKind::kJump && kind != StepKind::kBranch) continue;
    if (const std::optional<uint32_t> target = index_of(operation.destination()))
      jumps[i] = {*target};
  }
  cut_blocks(jumps, falls_through, *first);
}

uint32_t FlowGraph::first_from(uint64_t address) const {
  return std::ranges::lower_bound(operations_, address, {}, &Operation::address) -
         operations_.begin();
}

std::optional<uint32_t> FlowGraph::index_of(uint64_t address) const {
  const uint32_t index = first_from(address);
  return index < operations_.size() && operations_[index].address == address ? std::optional(index)
                                                                             : std::nullopt;
}

// A switch loads from a table just before it jumps. The table's address may be set much earlier.
std::optional<uint64_t> FlowGraph::table_of(const Image& image, uint32_t jump,
                                            uint16_t& entry_size) {
  constexpr uint32_t kLongestSwitch = 24;
  uint16_t wanted = operations_[jump].reads;
  for (uint32_t at = jump + 1; at-- > jump - std::min(jump, kLongestSwitch);) {
    const Operation& load = operations_[at];
    if (at != jump && (load.writes & wanted) == 0) continue;
    wanted |= load.reads;
    if (load.direction != kRead || load.memory.index == kNoRegister) continue;
    entry_size = load.access_size;
    if (load.memory.base == kNoRegister) return static_address(image, load);
    for (size_t back = 1; back < operations_.size() && table_entries_left_ > 0;
         ++back, --table_entries_left_) {
      const Operation& setter = operations_[(at + operations_.size() - back) % operations_.size()];
      if (setter.target.reg != load.memory.base || setter.direction != kNoAccess) continue;
      if (const std::optional<uint64_t> table = static_address(image, setter)) return table;
    }
    break;
  }
  return std::nullopt;
}

// A table ends at other data, or with the first entry that leads to no instruction of ours.
FlowGraph::Targets FlowGraph::table_targets(Image& image, uint32_t jump,
                                            const std::vector<uint64_t>& data) {
  uint16_t entry_size = 0;
  const std::optional<uint64_t> table = table_of(image, jump, entry_size);
  if (!table || (entry_size != sizeof(int32_t) && entry_size != sizeof(uint64_t))) return {};
  const auto next = std::ranges::upper_bound(data, *table);
  const size_t count =
      std::min({next == data.end() ? kMaxTableEntries : (*next - *table) / entry_size,
                kMaxTableEntries, table_entries_left_});
  const std::string bytes =
      entry_size == sizeof(int32_t) ? image.bytes(*table, count * entry_size) : "";
  ByteReader distances(bytes);
  Targets targets;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t address = entry_size == sizeof(int32_t)
                                 ? *table + distances.get<int32_t>()
                                 : image.fixed_pointer(*table + (i * entry_size)).value_or(0);
    // Cases that cannot happen lead to the end of the function.
    const std::optional<uint32_t> target = index_of(address);
    const uint32_t after = first_from(address);
    if (!target && (after == 0 || operations_[after - 1].end() != address)) break;
    if (target) targets.push_back(*target);
    --table_entries_left_;
  }
  std::ranges::sort(targets);
  targets.erase(std::ranges::unique(targets).begin(), targets.end());
  return targets;
}

void FlowGraph::cut_blocks(const std::vector<Targets>& jumps,
                           const std::vector<bool>& falls_through, uint32_t entry) {
  std::vector<bool> starts(operations_.size() + 1);
  starts[0] = starts[entry] = true;
  for (uint32_t i = 0; i < operations_.size(); ++i) {
    if (!falls_through[i] || !jumps[i].empty()) starts[i + 1] = true;
    for (const uint32_t target : jumps[i]) starts[target] = true;
  }
  std::vector<uint32_t> block_of(operations_.size());
  for (uint32_t i = 0; i < operations_.size(); ++i) {
    if (starts[i]) blocks_.push_back({i});
    blocks_.back().end = i + 1;
    block_of[i] = blocks_.size() - 1;
  }
  for (Block& block : blocks_) {
    for (const uint32_t target : jumps[block.end - 1]) block.successors.push_back(block_of[target]);
    if (falls_through[block.end - 1]) block.successors.push_back(block_of[block.end]);
  }
  std::vector<uint32_t> root_of(blocks_.size(), kUnreached);
  add_to_order(block_of[entry], root_of);
  for (uint32_t block = 0; block < blocks_.size(); ++block) {
    if (root_of[block] == kUnreached) add_to_order(block, root_of);
  }
}

// Padding and exception handlers are roots that know nothing. Their edges into other code are
// dropped: a register that is used there has the same type on every path.
void FlowGraph::add_to_order(uint32_t root, std::vector<uint32_t>& root_of) {
  const size_t start = order_.size();
  blocks_[root].is_root = true;
  root_of[root] = root;
  std::vector<std::pair<uint32_t, size_t>> path{{root, 0}};
  absl::flat_hash_set<uint32_t> on_path{root};
  while (!path.empty()) {
    const auto [block, next] = path.back();
    if (next == blocks_[block].successors.size()) {
      order_.push_back(block);
      on_path.erase(block);
      path.pop_back();
      continue;
    }
    ++path.back().second;
    const uint32_t successor = blocks_[block].successors[next];
    blocks_[successor].is_loop_head |= on_path.contains(successor);
    if (root_of[successor] == kUnreached) {
      root_of[successor] = root;
      path.emplace_back(successor, 0);
      on_path.insert(successor);
    }
    if (root_of[successor] == root) blocks_[successor].predecessors.push_back(block);
  }
  std::reverse(order_.begin() + static_cast<ptrdiff_t>(start), order_.end());
}

}  // namespace bpfsamp::datatypes
