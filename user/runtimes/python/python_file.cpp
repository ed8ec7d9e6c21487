#include "runtimes/python/python_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>

#include <fmt/core.h>

#include "base/arch.h"
#include "base/byte_reader.h"
#include "binary/exports.h"
#include "binary/frame_table.h"

namespace bpfsamp::runtimes {
namespace {

// From 3.13 a build tells its own offsets. Such a member says where.
constexpr uint16_t kInTable = 0x8000;

constexpr python_layout kPythonLayouts[] = {
#include "runtimes/python/layouts.inc"
};

// Compilers move the seldom used parts of a function away, and stripping takes their names. They
// are the functions that it jumps into at several places.
std::vector<Range> split_parts(const binary::ElfFile& elf, const Elf64_Sym& function) {
  constexpr size_t kMaxFunctionBytes = 1 << 20;
  constexpr size_t kFewestJumps = 3;
  std::optional<binary::FrameTable> table = binary::FrameTable::of_eh_frame(elf);
  if (!table || kHostArch != Arch::kX86) return {};
  const std::string code =
      elf.content_at(function.st_value).bytes(0, std::min(function.st_size, kMaxFunctionBytes));
  std::set<uint64_t> targets;
  for (size_t end = 6; end <= code.size(); ++end) {
    const auto opcode = static_cast<uint8_t>(code[end - 5]);
    if (opcode != 0xe9 && (opcode >> 4 != 8 || code[end - 6] != 0x0f)) continue;
    const uint64_t place = end + ByteReader(std::string_view(code).substr(end - 4)).get<int32_t>();
    if (place >= code.size() && elf.layout().offset_of(function.st_value + place, PF_X))
      targets.insert(function.st_value + place);
  }
  std::vector<Range> parts;
  for (auto target = targets.begin(); target != targets.end();) {
    const std::optional<binary::FrameEntry> entry = table->find(*target).entry;
    const auto end = targets.upper_bound(entry ? entry->end - 1 : *target);
    if (static_cast<size_t>(std::distance(target, end)) >= kFewestJumps)
      parts.push_back({entry->start, entry->end});
    target = end;
  }
  return parts;
}

uint32_t python_version(const binary::ElfFile& elf, const binary::Exports& exports) {
  if (const auto version = exports.find("Py_Version"))
    return elf.content_at(version->st_value).get<uint32_t>(0).value_or(0);
  // What these versions were the first to have.
  return exports.find("PyAIter_Check")     ? 0x30a0000
         : exports.find("PyFrame_GetCode") ? 0x3090000
                                           : 0;
}

}  // namespace

RuntimeFile describe_python(const binary::ElfFile& elf) {
  constexpr size_t kTableBytes = 2048;
  const binary::Exports exports(elf);
  const auto loop = exports.find(kPython.signature);
  const auto state = exports.find("_PyRuntime");
  RuntimeFile file;
  if (!loop || !state) return file;
  anchor_at(elf, loop->st_value, file);
  std::vector<Range> parts = split_parts(elf, *loop);
  parts.push_back({loop->st_value, loop->st_value + loop->st_size});
  for (const Range& part : parts) {
    if (const auto start = elf.layout().offset_of(part.start))
      file.code.push_back({*start, *start + (part.end - part.start)});
  }
  file.add("version", python_version(elf, exports));
  file.add("_PyRuntime", static_cast<int64_t>(state->st_value - (loop->st_value / ANCHOR_ALIGNMENT *
                                                                 ANCHOR_ALIGNMENT)));
  file.table = elf.content_at(state->st_value).bytes(0, kTableBytes);
  return file;
}

Result<python_layout> python_layout_of(const RuntimeFile& file) {
  const int64_t version = file.find("version").value_or(0);
  const auto entry = [&file](size_t offset) {
    return ByteReader(std::string_view(file.table).substr(std::min(offset, file.table.size())))
        .get<uint64_t>();
  };
  constexpr size_t kFreeThreadedEntry = 16;
  const bool has_table = file.table.starts_with("xdebugpy");
  for (const python_layout& known : kPythonLayouts) {
    if (version >> 16 != 0x300 + known.minor_version ||
        known.is_free_threaded != (has_table ? entry(kFreeThreadedEntry) : 0) ||
        has_table != (known.interpreters >= kInTable))
      continue;
    auto members = std::bit_cast<std::array<uint16_t, sizeof known / 2>>(known);
    for (uint16_t& member : members) {
      if (member >= kInTable) member = entry(member - kInTable);
    }
    return std::bit_cast<python_layout>(members);
  }
  return failure(
      version == 0 ? std::string("it is older than Python 3.9")
                   : fmt::format("Python {}.{} is not known", version >> 24, version >> 16 & 0xff),
      "use Python 3.9 to 3.15, or from 3.12 on run it with -X perf");
}

}  // namespace bpfsamp::runtimes
