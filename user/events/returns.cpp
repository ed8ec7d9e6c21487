#include "events/returns.h"

#include <algorithm>
#include <deque>

#include <fmt/core.h>

#include "base/byte_reader.h"
#include "base/files.h"
#include "binary/go_table.h"
#include "binary/x86_instruction.h"
#include "events/uprobe.h"
#include "unwind/function_index.h"

namespace bpfsamp::events {
namespace {

constexpr size_t kMostReturns = 256;
constexpr size_t kMostJumpedToFunctions = 64;

// By their addresses.
struct Exits {
  std::vector<uint64_t> returns;
  std::vector<uint64_t> jump_targets;
};

// Empty unless the code is instructions from end to end, and its jumps agree on where they start.
// A probe inside an instruction, or in data, would corrupt the program.
std::optional<Exits> x86_exits(std::string_view code, uint64_t start, uint64_t entry) {
  Exits exits;
  std::vector<bool> starts(code.size());
  for (size_t at = 0; at < code.size();) {
    const binary::X86Instruction instruction(code.substr(at), false);
    if (!instruction.is_valid()) return std::nullopt;
    starts[at] = true;
    const ZydisInstructionCategory category = instruction->meta.category;
    if (category == ZYDIS_CATEGORY_RET) {
      if (instruction->meta.branch_type != ZYDIS_BRANCH_TYPE_NEAR) return std::nullopt;
      exits.returns.push_back(start + at);
    } else if ((category == ZYDIS_CATEGORY_UNCOND_BR || category == ZYDIS_CATEGORY_COND_BR) &&
               instruction.operands()[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
      exits.jump_targets.push_back(instruction.target(start + at).value_or(0));
    }
    at += instruction->length;
  }
  const auto is_amiss = [&](uint64_t to) {
    return to - start < code.size() && !starts[to - start];
  };
  if (is_amiss(entry) || std::ranges::any_of(exits.jump_targets, is_amiss)) return std::nullopt;
  return exits;
}

Exits arm64_exits(std::string_view code, uint64_t start) {
  Exits exits;
  for (ByteReader reader(code); !reader.done(); start += 4) {
    const auto word = reader.get<uint32_t>();
    const auto jump = [&](int first, int bits) {
      const int64_t words = static_cast<int32_t>(word << (32 - first - bits)) >> (32 - bits);
      exits.jump_targets.push_back(start + (words * 4));
    };
    if (word == 0xd65f03c0) exits.returns.push_back(start);
    if (word >> 26 == 5) jump(0, 26);                                    // b
    if (word >> 24 == 0x54 || (word >> 25 & 0x3f) == 0x1a) jump(5, 19);  // b.cond, cbz, cbnz
  }
  return exits;
}

class ReturnFinder {
 public:
  explicit ReturnFinder(const binary::ElfFile& elf)
      : elf_(elf), go_(binary::GoTable::read(elf)), functions_(elf) {}

  // False if the code at this address cannot be followed.
  bool visit(uint64_t address) {
    const auto [start, end] = function_at(address);
    const std::optional<uint64_t> offset = elf_.layout().offset_of(start, PF_X);
    if (!offset || end <= start) return false;
    if (visited_.contains(start)) return true;
    const Result<std::string> code = elf_.read(*offset, end - start, 4 * kMiB);
    if (!code) return false;
    const std::optional<Exits> exits = elf_.header().e_machine == EM_X86_64
                                           ? x86_exits(*code, start, address)
                                           : arm64_exits(*code, start);
    if (!exits) return false;
    visited_.insert(start);
    for (const uint64_t place : exits->returns) returns.offsets.insert(*offset + (place - start));
    for (const uint64_t target : exits->jump_targets) {
      if (target < start || target >= end) targets_.push_back(target);
    }
    return true;
  }

  // Calls that go where this cannot follow are counted as lost.
  void follow_jumps() {
    const size_t most = visited_.size() + kMostJumpedToFunctions;
    for (; !targets_.empty() && visited_.size() < most; targets_.pop_front()) {
      const Returns before = returns;
      visit(targets_.front());
      if (returns.offsets.size() > kMostReturns) returns = before;
    }
  }

  [[nodiscard]] bool is_go(uint64_t address) const { return go_ && go_->find(address); }

  Returns returns;

 private:
  std::pair<uint64_t, uint64_t> function_at(uint64_t address) {
    if (const auto symbol = go_ ? go_->find(address) : std::nullopt)
      return {symbol->start, symbol->end};
    const binary::FrameEntry entry = functions_.table_entry(address).value_or(binary::FrameEntry{});
    return {entry.start, entry.end};
  }

  const binary::ElfFile& elf_;
  const std::optional<binary::GoTable> go_;
  unwind::FunctionIndex functions_;
  std::set<uint64_t> visited_;
  std::deque<uint64_t> targets_;
};

}  // namespace

Result<Returns> find_returns(const std::string& path, std::span<const uint64_t> entries) {
  const std::string fix = "leave out duration and retval, or probe its caller";
  const binary::ElfFile elf = TRY(open_probed_file(path));
  if (elf.header().e_machine != EM_X86_64 && elf.header().e_machine != EM_AARCH64)
    return unsupported(mistake("returns are found only in x86-64 and arm64 programs"));
  ReturnFinder finder(elf);
  for (const uint64_t entry : entries) {
    const uint64_t address = elf.layout().address_of(entry).value_or(0);
    finder.returns.is_go |= finder.is_go(address);
    if (finder.visit(address)) continue;
    return mistake(
        "its returns cannot be found safely: no unwind table tells where it ends, or it holds data",
        fix);
  }
  if (finder.returns.offsets.size() > kMostReturns)
    return mistake(fmt::format("it has more than the limit of {} returns", kMostReturns), fix);
  finder.follow_jumps();
  if (!finder.returns.offsets.empty()) return std::move(finder.returns);
  return mistake("it has no return instruction: it never returns, or jumps on through a pointer",
                 "probe the function that it jumps to");
}

}  // namespace bpfsamp::events
