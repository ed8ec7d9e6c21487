#include "host/image_extents.h"

#include <algorithm>

#include "binary/elf_file.h"
#include "bpfsamp/code_address.h"

namespace bpfsamp::host {

const ImageExtents::Extent& ImageExtents::extent_of(const binary::CodeFile& file) {
  const auto [found, is_new] = extents_.try_emplace(file.id);
  Extent& extent = found->second;
  if (!is_new) return extent;
  const auto elf = binary::ElfFile::open(file.fd.get());
  if (!elf) return extent;
  const uint64_t lowest = elf->layout().lowest_address();
  for (const GElf_Phdr& segment : elf->segments()) {
    if (segment.p_type != PT_LOAD) continue;
    extent.size = std::max(extent.size, segment.p_vaddr + segment.p_memsz - lowest);
    if ((segment.p_flags & PF_X) != 0) {
      extent.code.push_back({segment.p_offset, segment.p_filesz, segment.p_vaddr - lowest});
    }
  }
  return extent;
}

std::optional<uint64_t> ImageExtents::image_offset(const CodeMapping& mapping, uint64_t address) {
  const Extent& extent = extent_of(*mapping.file);
  const uint64_t offset = code_offset(mapping.code);
  for (const CodeSegment& code : extent.code) {
    if (offset >= code.offset + code.size ||
        offset + (mapping.end - mapping.start) <= code.offset) {
      continue;
    }
    const uint64_t within = (address - mapping.start) + (offset - code.offset) + code.start;
    return within < extent.size ? std::optional(within) : std::nullopt;
  }
  return std::nullopt;
}

DataPlace ImageExtents::place(const AddressSpace& space, uint64_t address) {
  const auto& mappings = space.mappings;
  const auto above = std::ranges::upper_bound(mappings, address, {}, &CodeMapping::start);
  // Variables follow their image's code, and constants may precede it.
  const auto first = above == mappings.begin() ? above : above - 1;
  const auto last = above == mappings.end() ? above : above + 1;
  for (const CodeMapping& mapping : std::ranges::subrange(first, last)) {
    if (const auto offset = image_offset(mapping, address)) {
      return {mapping.file->path, mapping.file, *offset};
    }
  }
  return {};
}

}  // namespace bpfsamp::host
