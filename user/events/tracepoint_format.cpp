#include "events/tracepoint_format.h"

#include <algorithm>
#include <bit>

#include <fmt/core.h>

#include "base/text.h"

namespace bpfsamp::events {
namespace {

constexpr uint64_t kMostElements = 16;
constexpr uint64_t kLargestRecord = 8192;

// The format calls each argument of a system call an unsigned word, whatever its type.
constexpr std::string_view kSignedInts =
    " int pid_t clockid_t timer_t mqd_t key_t key_serial_t __s32 s32 rwf_t ";
constexpr std::string_view kUnsignedInts =
    " unsigned unsigned_int u32 __u32 uint32_t uid_t gid_t qid_t ";
constexpr std::string_view kSignedLongs = " long off_t loff_t ssize_t ";
// Words that are addresses or sets of bits, though their types do not say so.
constexpr std::string_view kAddressNames =
    " addr address ip call_site caller brk flags gfp_flags vm_flags ";

bool is_among(std::string_view words, std::string word) {
  std::ranges::replace(word, ' ', '_');
  return words.find(' ' + word + ' ') != std::string_view::npos;
}

// "field:unsigned long args[6];	offset:16;	size:48;	signed:0;"
struct Declaration {
  std::string type;
  std::string name;
  uint64_t elements = 0;  // 0 unless it is an array.
  uint64_t offset = 0;
  uint64_t size = 0;
  bool is_signed = false;
};

std::optional<Declaration> parse_declaration(std::string_view line) {
  const std::vector<std::string_view> parts = split(line, ';');
  if (parts.size() != 4 || !parts[0].starts_with("field:")) return std::nullopt;
  const auto value = [&parts](size_t i) { return trim(parts[i].substr(parts[i].find(':') + 1)); };
  const auto number = [&](size_t i) { return parse_number(value(i)).value_or(kLargestRecord); };
  Declaration field{.offset = number(1), .size = number(2), .is_signed = number(3) == 1};
  std::string_view text = value(0);
  if (const size_t bracket = text.rfind('['); text.ends_with(']') && bracket != text.npos) {
    const std::string_view count = text.substr(bracket + 1, text.size() - bracket - 2);
    field.elements = parse_number(count).value_or(field.size);  // Some kernels give a macro.
    text = text.substr(0, bracket);
  }
  const size_t name = text.find_last_of(" *") + 1;
  field.name = lower_case(text.substr(name));
  field.type = trim(text.substr(0, name));
  if (field.type.starts_with("const ")) field.type.erase(0, 6);
  const bool fits = field.offset < kLargestRecord && field.size < kLargestRecord - field.offset;
  return fits && field.size != 0 && !field.name.empty() ? std::optional(field) : std::nullopt;
}

void add_numbers(Declaration declared, bool is_argument, std::vector<Field>& fields) {
  if (is_argument && declared.size == 8) {
    declared.is_signed |=
        is_among(kSignedInts, declared.type) || is_among(kSignedLongs, declared.type);
    if (is_among(kSignedInts, declared.type) || is_among(kUnsignedInts, declared.type))
      declared.size = 4;
  }
  const bool is_address = declared.type.ends_with('*') || is_among(kAddressNames, declared.name);
  const uint64_t size = declared.size / std::max<uint64_t>(declared.elements, 1);
  if (!std::has_single_bit(size) || size > 8) return;
  for (uint64_t i = 0; i < std::clamp<uint64_t>(declared.elements, 1, kMostElements); ++i) {
    fields.push_back({declared.elements == 0 ? "args." + declared.name
                                             : fmt::format("args.{}[{}]", declared.name, i),
                      is_address           ? Field::Type::kAddress
                      : declared.is_signed ? Field::Type::kSigned
                                           : Field::Type::kUnsigned,
                      static_cast<uint32_t>(declared.offset + (i * size)),
                      static_cast<uint32_t>(size)});
  }
}

}  // namespace

std::vector<Field> parse_tracepoint_format(std::string_view format) {
  std::vector<Field> fields;
  bool is_system_call = false;
  for (const std::string_view line : split(format, '\n')) {
    const std::optional<Declaration> declared = parse_declaration(line);
    // BPF finds a pointer in the place of the common fields.
    if (!declared || declared->name.starts_with("common_")) continue;
    is_system_call |= declared->name == "__syscall_nr";
    const auto add_text = [&](Field::Type type) {
      fields.push_back({"args." + declared->name, type, static_cast<uint32_t>(declared->offset),
                        static_cast<uint32_t>(declared->size)});
    };
    if (declared->type.starts_with("__data_loc") || declared->type.starts_with("__rel_loc")) {
      // The strings that newer kernels add to a system call's record do not reach BPF.
      if (is_system_call || !declared->type.ends_with(" char[]")) continue;
      add_text(declared->type.starts_with("__data_loc") ? Field::Type::kDataLoc
                                                        : Field::Type::kRelLoc);
    } else if (declared->elements != 0 && declared->type == "char") {
      add_text(Field::Type::kCharacters);
    } else {
      add_numbers(*declared, is_system_call, fields);
    }
  }
  return fields;
}

}  // namespace bpfsamp::events
