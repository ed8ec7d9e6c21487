#include "unwind/arm64_return_path.h"

#include <array>
#include <cstring>
#include <vector>

namespace bpfsamp::unwind {
namespace {

constexpr unsigned kArmFp = 29;
constexpr unsigned kArmLink = 30;
constexpr unsigned kArmSp = 31;
constexpr int kMaxPathSteps = 2048;

struct ArmInstruction {
  uint32_t word;

  [[nodiscard]] bool is(uint32_t bits, uint32_t mask) const { return (word & mask) == bits; }
  [[nodiscard]] uint32_t field(int low, int width) const {
    return word >> low & ((1U << width) - 1);
  }
  [[nodiscard]] int64_t signed_field(int low, int width) const {
    return static_cast<int32_t>(word << (32 - low - width)) >> (32 - width);
  }
};

// The first access tells where the caller's value is now: a load names its slot, and a store shows
// that it is still in the register.
struct CallerValue {
  bool accessed = false;
  std::optional<int64_t> slot;
};

// Offsets are from the first instruction's sp.
struct ReturnPath {
  size_t at = 0;
  int64_t sp = 0;
  CallerValue fp;
  CallerValue link;
  bool link_overwritten = false;
  std::optional<int64_t> new_fp;
  // The last constant that was put in a register: a large frame's size.
  unsigned constant_register = kArmSp;
  int64_t constant = 0;

  void access(unsigned number, int64_t address, bool is_load) {
    CallerValue* value = number == kArmFp ? &fp : number == kArmLink ? &link : nullptr;
    if (value == nullptr || value->accessed) return;
    value->accessed = true;
    if (is_load) value->slot = address;
  }

  void follow_stack_access(ArmInstruction op) {
    const bool is_load = op.field(22, 1) != 0;
    if (op.is(0x28000000, 0x3a000000)) {  // ldp, stp
      const bool is_general = op.is(0x80000000, 0xc4000000);
      const int64_t offset = op.signed_field(15, 7) * (is_general ? 8 : 4 << op.field(30, 2));
      const int64_t address = op.field(23, 2) == 1 ? sp : sp + offset;
      if (op.field(23, 1) != 0) sp += offset;
      if (!is_general) return;
      access(op.field(0, 5), address, is_load);
      access(op.field(10, 5), address + 8, is_load);
    } else if (op.is(0x38000400, 0x3b200400)) {  // ldr, str that move sp
      const int64_t offset = op.signed_field(12, 9);
      const int64_t address = op.field(11, 1) != 0 ? sp + offset : sp;
      sp += offset;
      if (op.field(24, 8) == 0xf8) access(op.field(0, 5), address, is_load);
    } else if (op.is(0xf9000000, 0xff800000)) {  // ldr, str
      access(op.field(0, 5), sp + (int64_t{op.field(10, 12)} * 8), is_load);
    }
  }

  // False if the way ends here, or sp gets a value that is not known.
  bool follow(ArmInstruction op) {
    if (op.is(0x910003ff, 0xbf8003ff)) {  // add, sub sp,sp,#N
      const int64_t size = int64_t{op.field(10, 12)} << (12 * op.field(22, 1));
      sp += op.field(30, 1) != 0 ? -size : size;
      return true;
    }
    if (op.is(0xd2800000, 0xffe00000)) {  // mov xN,#N
      constant_register = op.field(0, 5);
      constant = op.field(5, 16);
    }
    if (op.is(0x910003fd, 0xffc003ff)) new_fp = sp + op.field(10, 12);      // add x29,sp,#N
    if (op.is(0x8b2063ff, 0xbfe0ffff)) {                                    // add, sub sp,sp,xN
      if (op.field(16, 5) != constant_register) return new_fp.has_value();  // fp will undo it.
      sp += op.field(30, 1) != 0 ? -constant : constant;
      return true;
    }
    if (op.word == 0x910003bf && new_fp) {  // mov sp,x29
      sp = *new_fp;
      return true;
    }
    if (op.is(0x94000000, 0xfc000000) || op.is(0xd63f0000, 0xfffffc1f)) {  // bl, blr
      link_overwritten |= !link.accessed;
    }
    if (op.field(5, 5) == kArmSp) follow_stack_access(op);
    const bool sets_sp = op.is(0x9100001f, 0xbf80001f) || op.is(0x8b20001f, 0xbfe0001f) ||
                         op.is(0x9200001f, 0xff80001f);
    // br, brk, udf
    return !sets_sp && !op.is(0xd61f0000, 0xfffffc1f) && !op.is(0xd4200000, 0xffe0001f) &&
           op.field(16, 16) != 0;
  }

  // After a call that never returns, the way runs on into another function and does not add up.
  [[nodiscard]] bool adds_up() const {
    const auto in_frame = [this](const CallerValue& value) {
      return !value.slot || (*value.slot >= 0 && *value.slot < sp);
    };
    return sp >= 0 && in_frame(fp) && in_frame(link) && (link.slot || !link_overwritten);
  }

  [[nodiscard]] CfiRow row() const {
    CfiRow row = frameless(sp);
    if (link.slot) row.return_address = stored_at_cfa(*link.slot - sp);
    if (fp.slot) row.saved.emplace_back(kArmFp, stored_at_cfa(*fp.slot - sp));
    return row;
  }
};

// In instructions.
std::optional<int64_t> conditional_distance(ArmInstruction op) {
  if (op.is(0x54000000, 0xff000000) || op.is(0x34000000, 0x7e000000)) {  // b.cond, cbz, cbnz
    return op.signed_field(5, 19);
  }
  if (op.is(0x36000000, 0x7e000000)) return op.signed_field(5, 14);  // tbz, tbnz
  return std::nullopt;
}

// A function that calls nothing may keep its frame's size in a register from its prologue on.
ReturnPath path_from(std::string_view code, size_t offset) {
  constexpr size_t kLongestLeaf = 1024;
  ReturnPath path{.at = offset};
  for (size_t at = offset; at >= 4 && at + 4 <= code.size() && offset - at < kLongestLeaf;
       at -= 4) {
    std::array<ArmInstruction, 2> pair{};
    memcpy(pair.data(), &code[at - 4], sizeof pair);
    if (!pair[1].is(0xcb2063ff, 0xffe0ffff)) continue;  // sub sp,sp,xN
    if (pair[0].is(0xd2800000, 0xffe00000)) path.follow(pair[0]);
    break;
  }
  return path;
}

std::optional<CfiRow> follow_to_return(std::string_view code, const ReturnPath& first) {
  std::vector<bool> visited(code.size() / 4);
  std::vector<ReturnPath> open = {first};
  for (int steps = 0; !open.empty() && steps < kMaxPathSteps; ++steps) {
    ReturnPath path = open.back();
    open.pop_back();
    if (path.at / 4 >= visited.size() || path.at + 4 > code.size() || visited[path.at / 4])
      continue;
    visited[path.at / 4] = true;
    ArmInstruction op{};
    memcpy(&op.word, &code[path.at], sizeof op.word);
    if (op.word == 0xd65f03c0 || op.is(0xd65f0bff, 0xfffffbff)) {  // ret, retaa, retab
      if (path.adds_up()) return path.row();
      continue;
    }
    if (!path.follow(op)) continue;
    if (const auto distance = conditional_distance(op)) open.emplace_back(path).at += 4 * *distance;
    path.at += op.is(0x14000000, 0xfc000000) ? 4 * op.signed_field(0, 26) : 4;  // b
    open.push_back(path);
  }
  return std::nullopt;
}

}  // namespace

std::optional<CfiRow> frame_by_return_path(std::string_view code, size_t offset) {
  if (std::optional<CfiRow> row = follow_to_return(code, {.at = offset})) return row;
  const ReturnPath in_leaf = path_from(code, offset);
  return in_leaf.constant != 0 ? follow_to_return(code, in_leaf) : std::nullopt;
}

}  // namespace bpfsamp::unwind
