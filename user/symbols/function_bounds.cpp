#include "symbols/function_bounds.h"

#include <dwarf.h>

#include <algorithm>
#include <array>
#include <cstddef>

namespace bpfsamp::symbols {

FunctionBounds::FunctionBounds(const ElfFile& elf) : file_(elf.content()), layout_(elf.layout()) {
  // The one form that linkers write and run-time unwinders search.
  struct Header {
    std::array<uint8_t, 4> encodings;
    int32_t frames;
    uint32_t count;
  };
  constexpr std::array<uint8_t, 4> kEncodings{1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                              DW_EH_PE_datarel | DW_EH_PE_sdata4};
  constexpr uint32_t kMaxFunctions = 8'000'000;

  const GElf_Phdr* segment = elf.segment(PT_GNU_EH_FRAME);
  if (segment == nullptr) return;
  const FileRange table = file_.from(segment->p_offset, segment->p_filesz);
  const std::optional<Header> header = table.get<Header>(0);
  if (!header || header->encodings != kEncodings || header->count > kMaxFunctions) return;
  base_ = segment->p_vaddr;
  rows_ = table.from(sizeof(Header), header->count * sizeof(Row));
  size_t index = 0;
  rows_.for_each<Row>([&](const Row& row) {
    if (index++ % kBlockRows == 0) block_starts_.push_back(row.start);
  });
}

std::optional<uint64_t> FunctionBounds::start_of(uint64_t address) const {
  const auto wanted = static_cast<int64_t>(address - base_);
  const size_t blocks = std::ranges::upper_bound(block_starts_, wanted) - block_starts_.begin();
  if (blocks == 0) return std::nullopt;
  std::array<Row, kBlockRows> block;
  const FileRange rows = rows_.from((blocks - 1) * sizeof block, sizeof block);
  if (!rows.read(0, block.data(), rows.size())) return std::nullopt;
  const std::span<const Row> present(block.data(), rows.size() / sizeof(Row));
  const auto after = std::ranges::upper_bound(present, wanted, {}, &Row::start);
  if (after == present.begin()) return std::nullopt;

  // Code without tables may follow the function, so its size matters. That the description gives
  // the same start shows that it has this usual form.
  struct Description {
    uint32_t length;
    uint32_t common;
    int32_t start;
    uint32_t size;
  };
  const uint64_t start = base_ + after[-1].start;
  const uint64_t place = base_ + after[-1].description;
  const auto description = file_.get<Description>(layout_.offset_of(place).value_or(UINT64_MAX));
  if (!description || place + offsetof(Description, start) + description->start != start ||
      address - start >= description->size) {
    return std::nullopt;
  }
  return start;
}

}  // namespace bpfsamp::symbols
