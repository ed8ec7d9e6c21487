#include "events/usdt_operands.h"

#include <elf.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <string>
#include <utility>

#include "base/text.h"

namespace bpfsamp::events {
namespace {

constexpr size_t kMostOperands = 12;

// In the order of user_pt_regs.
constexpr std::string_view kX86Registers[] = {"r15 r15d r15w r15b",
                                              "r14 r14d r14w r14b",
                                              "r13 r13d r13w r13b",
                                              "r12 r12d r12w r12b",
                                              "rbp ebp bp bpl",
                                              "rbx ebx bx bl bh",
                                              "r11 r11d r11w r11b",
                                              "r10 r10d r10w r10b",
                                              "r9 r9d r9w r9b",
                                              "r8 r8d r8w r8b",
                                              "rax eax ax al ah",
                                              "rcx ecx cx cl ch",
                                              "rdx edx dx dl dh",
                                              "rsi esi si sil",
                                              "rdi edi di dil",
                                              "",
                                              "",
                                              "",
                                              "",
                                              "rsp esp sp spl"};

class OperandParser {
 public:
  OperandParser(uint16_t machine, const ProbePlace& place) : machine_(machine), place_(place) {}

  // False if it cannot be read.
  bool parse(std::string_view text, probe_operand& operand) const {
    const bool is_arm64 = machine_ == EM_AARCH64;
    if (machine_ == EM_X86_64 && text.ends_with("(%rip)")) return parse_relative(text, operand);
    if (const size_t open = text.find(is_arm64 ? '[' : '('); open != std::string_view::npos) {
      operand.is_in_memory = 1;
      const std::string_view inside = text.substr(open + 1, text.size() - open - 2);
      return (open == 0 || set_offset(text.substr(0, open), operand)) &&
             parse_address(inside, operand);
    }
    if (machine_ == EM_X86_64 && text.starts_with('$')) return set_offset(text.substr(1), operand);
    if (machine_ == EM_PPC64 && text.starts_with('i')) return set_offset(text.substr(1), operand);
    if (is_arm64 && set_offset(text, operand)) return true;
    // A program that is always loaded at one address can name a variable by that alone.
    if (machine_ == EM_X86_64 && !text.starts_with('%')) {
      operand.is_in_memory = 1;
      return set_offset(text, operand);
    }
    operand.first_bit = machine_ == EM_X86_64 && text.ends_with('h') ? 8 : 0;
    return set_register(text, operand.base);
  }

 private:
  // "40+stats(%rip)" means that variable, whose distance from the probe stays wherever they are
  // loaded.
  bool parse_relative(std::string_view text, probe_operand& operand) const {
    constexpr __u8 kInstructionPointer = 16;
    text = text.substr(0, text.rfind('('));
    const std::optional<Sum> sum = sum_of(text);
    if (!sum || !sum->has_symbol) return false;
    operand.is_in_memory = 1;
    operand.base = kInstructionPointer;
    operand.offset = static_cast<int64_t>(sum->value - place_.address);
    return true;
  }

  // "%rax,%rdx,8" or ",%rdx,8"; "sp, 16" or "x0, x1".
  bool parse_address(std::string_view text, probe_operand& operand) const {
    std::vector<std::string_view> parts = split(text, ',');
    if (text.starts_with(',')) parts.insert(parts.begin(), "");
    if (parts.empty() || parts.size() > 3) return false;
    if (!parts[0].empty() && !set_register(parts[0], operand.base)) return false;
    if (parts.size() == 1) return true;
    if (machine_ == EM_AARCH64 && parts.size() == 2 && set_offset(parts[1], operand)) return true;
    const uint64_t scale = parts.size() == 3 ? parse_number(parts[2]).value_or(0) : 1;
    operand.scale = std::countr_zero(scale);
    return std::has_single_bit(scale) && scale <= 8 && set_register(parts[1], operand.index);
  }

  struct Sum {
    uint64_t value = 0;
    bool has_symbol = false;
  };

  // "-16", "stats+40" or "40+stats".
  [[nodiscard]] std::optional<Sum> sum_of(std::string_view text) const {
    Sum sum;
    do {
      const bool is_negative = text.starts_with('-');
      if (is_negative || text.starts_with('+')) text.remove_prefix(1);
      const std::string_view term = text.substr(0, text.find_first_of("+-"));
      text.remove_prefix(term.size());
      std::optional<uint64_t> value = parse_number(term);
      // Elsewhere a bare name is a register.
      if (!value && machine_ == EM_X86_64 && !is_negative && !std::exchange(sum.has_symbol, true))
        value = place_.address_of(term);
      if (!value) return std::nullopt;
      sum.value += is_negative ? 0 - *value : *value;
    } while (!text.empty());
    return sum;
  }

  bool set_offset(std::string_view text, probe_operand& operand) const {
    if (text.starts_with('#')) text.remove_prefix(1);
    const std::optional<Sum> sum = sum_of(text);
    if (sum) operand.offset = static_cast<int64_t>(sum->value);
    return sum.has_value();
  }

  bool set_register(std::string_view name, __u8& index) const {
    constexpr uint64_t kLastRegister = 31;  // arm64's sp.
    if (machine_ == EM_X86_64) {
      const auto* found = std::ranges::find_if(kX86Registers, [name](std::string_view names) {
        return name.starts_with('%') && std::ranges::count(split(names, ' '), name.substr(1)) > 0;
      });
      index = found - std::begin(kX86Registers);
      return found != std::end(kX86Registers);
    }
    name.remove_prefix(std::min(name.find_first_not_of("%rxw"), name.size()));
    const std::optional<uint64_t> number = name == "sp" ? kLastRegister : parse_digits(name, 10);
    index = number.value_or(0);
    return number && *number <= kLastRegister;
  }

  uint16_t machine_;
  const ProbePlace& place_;
};

// arm64's operands hold spaces too.
std::vector<std::string> split_operands(std::string_view text) {
  std::vector<std::string> operands;
  for (const std::string_view part : split(text, ' ')) {
    if (operands.empty() || !operands.back().ends_with(',')) operands.emplace_back();
    operands.back() += part;
  }
  operands.resize(std::min(operands.size(), kMostOperands));
  return operands;
}

}  // namespace

std::vector<probe_operand> parse_usdt_operands(std::string_view text, uint16_t machine,
                                               const ProbePlace& place) {
  std::vector<probe_operand> operands;
  for (const std::string& whole : split_operands(text)) {
    probe_operand operand{.base = NO_REGISTER, .index = NO_REGISTER};
    const size_t at = whole.find('@');
    std::string_view width = at == std::string::npos ? "8" : std::string_view(whole).substr(0, at);
    operand.is_signed = width.starts_with('-') ? 1 : 0;
    width.remove_prefix(operand.is_signed);
    const uint64_t size = parse_number(width).value_or(0);
    const bool is_readable = std::has_single_bit(size) && size <= 8 &&
                             OperandParser(machine, place).parse(whole.substr(at + 1), operand);
    operand.size = size;
    operands.push_back(is_readable ? operand : probe_operand{});
  }
  return operands;
}

}  // namespace bpfsamp::events
