#include "host/moved_code.h"

#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "binary/file_range.h"
#include "bpfsamp/code_address.h"

namespace bpfsamp::host {
namespace {

// A few bytes may differ, where there are breakpoints or relocations.
bool holds_file_bytes(pid_t thread, const binary::CodeMapping& mapping, uint64_t address) {
  constexpr uint64_t kComparedBytes = 256;
  const uint64_t start = std::max(mapping.start, address - (address % kComparedBytes));
  const uint64_t size = std::min(kComparedBytes, mapping.end - start);
  const std::string memory = read_memory(thread, start, size);
  const std::string file =
      binary::FileRange(mapping.file->fd.get(), code_offset(mapping.code_of(start)), size)
          .bytes(0, size);
  if (memory.size() != size || file.size() != size) return false;
  uint64_t equal = 0;
  for (size_t i = 0; i < size; ++i) equal += memory[i] == file[i] ? 1 : 0;
  return equal * 8 >= size * 7;
}

}  // namespace

std::vector<Mapping> neighbouring_files(std::span<const Mapping> mappings, size_t index) {
  constexpr size_t kMaxPieces = 4;  // Huge pages may lie between small ones.
  constexpr uint64_t kMaxHole = 4 * kMiB;
  std::vector<Mapping> found;
  for (const size_t step : {size_t{1}, SIZE_MAX}) {
    for (size_t at = index, pieces = 0; at + step < mappings.size() && pieces++ < kMaxPieces;
         at += step) {
      if (mappings[std::max(at, at + step)].start - mappings[std::min(at, at + step)].end >
          kMaxHole)
        break;
      if (is_anonymous(mappings[at + step])) continue;
      found.push_back(mappings[at + step]);
      break;
    }
  }
  return found;
}

std::optional<binary::CodeMapping> find_moved_code(pid_t thread, const Mapping& anonymous,
                                                   uint64_t address, const Mapping& origin,
                                                   const binary::CodeFilePtr& file) {
  using Segment = binary::ElfSummary::Segment;
  const auto page = static_cast<uint64_t>(getpagesize());
  const binary::ElfSummary& summary = file->summary;
  // Two segments may share a page of the file, so each is tried.
  for (const std::vector<Segment>* segments : {&summary.code, &summary.data}) {
    for (const Segment& mapped : *segments) {
      if (origin.offset + page <= mapped.offset || origin.offset >= mapped.offset + mapped.size)
        continue;
      const uint64_t image = origin.start - origin.offset + mapped.offset - mapped.start;
      const auto code = std::ranges::find_if(summary.code, [&](const Segment& each) {
        return address - image - each.start < each.size;
      });
      if (code == summary.code.end() ||
          ((code->offset | code->size) >> (CODE_OFFSET_BITS - 1)) != 0)
        continue;
      const uint64_t code_start = image + code->start;
      const uint64_t start = std::max(anonymous.start, code_start);
      const binary::CodeMapping mapping{start, std::min(anonymous.end, code_start + code->size),
                                        code_in_file(file->id, code->offset + (start - code_start)),
                                        file, true};
      if (mapping.holds(address) && holds_file_bytes(thread, mapping, address)) return mapping;
    }
  }
  return std::nullopt;
}

}  // namespace bpfsamp::host
