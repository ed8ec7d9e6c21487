#include "binary/frame_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/byte_reader.h"
#include "base/files.h"

namespace bpfsamp::binary {
namespace {

constexpr size_t kEntryHeader = 8;  // Length, then the CIE's ID or the FDE's pointer to its CIE.
constexpr size_t kMaxEntryBytes = kMiB;
constexpr size_t kMaxCieBytes = 512;
constexpr size_t kMaxCies = 256;
constexpr size_t kRowsPerPage = 256;
constexpr size_t kMaxPages = 256;
constexpr uint64_t kMaxScannedBytes = 256 * kMiB;
constexpr size_t kMaxScannedRows = 2 << 20;
constexpr size_t kStretchBytes = 2048;
constexpr size_t kUsualEntryBytes = 192;
constexpr size_t kScanStep = 64 << 10;

template <typename T>
T value_at(std::string_view bytes, size_t offset) {
  T value{};
  if (offset + sizeof value <= bytes.size()) memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

// 0 for the forms of variable size, which no toolchain uses for addresses.
size_t encoded_size(uint8_t encoding) {
  switch (encoding & 7) {
    case DW_EH_PE_udata4:
      return 4;
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
      return 8;
    default:
      return 0;
  }
}

uint64_t encoded_value(std::string_view bytes, size_t offset, uint8_t encoding) {
  if (encoded_size(encoding) == 8) return value_at<uint64_t>(bytes, offset);
  if ((encoding & DW_EH_PE_signed) != 0) return value_at<int32_t>(bytes, offset);
  return value_at<uint32_t>(bytes, offset);
}

std::optional<Cie> decode_cie(std::string bytes, bool is_32_bit) {
  static constexpr std::array<unsigned char, EI_NIDENT> kIdentity = {0, 0,          0,
                                                                     0, ELFCLASS64, ELFDATA2LSB};
  Elf_Data data{.d_buf = bytes.data(), .d_size = bytes.size()};
  Dwarf_Off next = 0;
  Dwarf_CFI_Entry entry;
  if (dwarf_next_cfi(kIdentity.data(), &data, true, 0, &next, &entry) != 0 ||
      !dwarf_cfi_cie_p(&entry)) {
    return std::nullopt;
  }
  const Dwarf_CIE& found = entry.cie;
  const std::string_view letters = found.augmentation;
  Cie cie{found.code_alignment_factor,
          found.data_alignment_factor,
          found.return_address_register,
          DW_EH_PE_absptr,
          letters.starts_with('z'),
          letters.find('S') != letters.npos,
          {found.initial_instructions, found.initial_instructions_end},
          is_32_bit};
  const auto sized = [is_32_bit](uint8_t encoding) -> uint8_t {
    return is_32_bit && (encoding & 7) == DW_EH_PE_absptr ? encoding | DW_EH_PE_udata4 : encoding;
  };
  const std::string_view values(reinterpret_cast<const char*>(found.augmentation_data),
                                found.augmentation_data_size);
  size_t at = 0;
  for (const char letter : letters) {
    if (letter == 'R') cie.address_encoding = value_at<uint8_t>(values, at);
    if (letter == 'P') at += encoded_size(sized(value_at<uint8_t>(values, at)));
    if (letter == 'R' || letter == 'P' || letter == 'L') ++at;
  }
  cie.address_encoding = sized(cie.address_encoding);
  if (encoded_size(cie.address_encoding) == 0) return std::nullopt;
  return cie;
}

}  // namespace

FrameTable::Reader FrameTable::reader_of(const ElfFile& elf) {
  return [content = elf.content(), layout = elf.layout()](uint64_t address, size_t size) {
    return content.bytes(layout.offset_of(address).value_or(content.size()), size);
  };
}

std::optional<FrameTable> FrameTable::of_eh_frame(const ElfFile& elf) {
  std::optional<FrameTable> table = indexed(elf);
  const Section* section = elf.section(".eh_frame");
  if (table || section == nullptr) return table;
  return scanned(reader_of(elf), Format::kEhFrame, section->header.sh_addr, section->header.sh_size,
                 elf);
}

std::optional<FrameTable> FrameTable::indexed(const ElfFile& elf) {
  const GElf_Phdr* segment = elf.segment(PT_GNU_EH_FRAME);
  if (segment == nullptr) return std::nullopt;
  const uint64_t header = segment->p_vaddr;
  Reader reader = reader_of(elf);
  const std::string head = reader(header, 16);
  const auto field = [&](size_t index) { return value_at<uint8_t>(head, index); };
  if (field(0) != 1 || field(2) != DW_EH_PE_udata4 ||
      field(3) != (DW_EH_PE_datarel | DW_EH_PE_sdata4)) {
    return std::nullopt;
  }
  const size_t count_at = 4 + encoded_size(field(1));
  FrameTable table(std::move(reader), Format::kEhFrame, elf);
  table.code_origin_ = table.fde_origin_ = header;
  table.row_count_ = value_at<uint32_t>(head, count_at);
  table.rows_address_ = header + count_at + 4;
  return table;
}

FrameTable FrameTable::scanned(Reader reader, Format format, uint64_t start, uint64_t size,
                               const ElfFile& elf) {
  FrameTable table(std::move(reader), format, elf);
  const uint64_t code = table.code_origin_ = elf.layout().lowest_address();
  table.fde_origin_ = start;
  size = std::min(size, kMaxScannedBytes);
  constexpr size_t kFdeFront = kEntryHeader + 16;
  std::string buffer;
  uint64_t buffered = 0;
  for (uint64_t at = 0; at < size && table.scanned_.size() < kMaxScannedRows;) {
    if (at + kFdeFront > buffered + buffer.size()) {
      buffer = table.read_(start + at, kScanStep);
      buffered = at;
    }
    const std::string_view bytes = std::string_view(buffer).substr(at - buffered);
    const auto length = value_at<uint32_t>(bytes, 0);
    if (length == 0) break;
    const auto fde = table.decode_fde(bytes, start + at);
    // Linkers leave the entries of discarded functions at address 0.
    if (fde && fde->start != 0 && fde->start < fde->end && fde->start - code <= INT32_MAX) {
      table.scanned_.push_back({static_cast<int32_t>(fde->start - code), static_cast<int32_t>(at)});
    }
    at += uint64_t{4} + length;
  }
  std::ranges::sort(table.scanned_, {}, &Row::code);
  table.row_count_ = table.scanned_.size();
  return table;
}

size_t FrameTable::memory() const {
  return (scanned_.size() + pages_.size() * kRowsPerPage) * sizeof(Row) +
         (stretches_.size() * kStretchBytes);
}

FrameTable::Row FrameTable::row(size_t index) {
  if (!scanned_.empty()) return scanned_[index];
  if (pages_.size() > kMaxPages) pages_.clear();
  const size_t first = index - (index % kRowsPerPage);
  const auto [page, is_new] = pages_.try_emplace(first);
  if (is_new)
    page->second = read_(rows_address_ + (first * sizeof(Row)), kRowsPerPage * sizeof(Row));
  return value_at<Row>(page->second, (index - first) * sizeof(Row));
}

std::string_view FrameTable::read_entry(uint64_t address) {
  const auto entry_in = [address](const Stretch& stretch) {
    std::string_view bytes = stretch.bytes;
    bytes.remove_prefix(std::min(address - stretch.address, bytes.size()));
    const size_t size = size_t{4} + value_at<uint32_t>(bytes, 0);
    return bytes.substr(0, size >= kEntryHeader && size <= bytes.size() ? size : 0);
  };
  auto found =
      std::ranges::find_if(stretches_, [&](auto& held) { return !entry_in(held).empty(); });
  if (found == stretches_.end()) {
    // Where BOLT has reordered the functions, their entries are scattered.
    const bool goes_on = std::ranges::any_of(stretches_, [address](const Stretch& held) {
      return address - held.address < 2 * held.bytes.size();
    });
    const size_t wanted = goes_on ? kStretchBytes : kUsualEntryBytes;
    Stretch& oldest = *--found = {address, read_(address, wanted)};
    const size_t size = size_t{4} + value_at<uint32_t>(oldest.bytes, 0);
    if (size > wanted && size <= kMaxEntryBytes) oldest.bytes = read_(address, size);
  }
  std::rotate(stretches_.begin(), found, found + 1);
  return entry_in(stretches_.front());
}

const Cie* FrameTable::cie_at(uint64_t address) {
  if (const auto known = cies_.find(address); known != cies_.end()) return &known->second;
  std::string bytes = read_(address, kMaxCieBytes);
  if (bytes.size() < kEntryHeader) return nullptr;
  // The two formats differ only in how entries tell their kind.
  if (format_ == Format::kDebugFrame) bytes.replace(4, 4, 4, '\0');
  std::optional<Cie> cie = decode_cie(std::move(bytes), is_32_bit_);
  if (!cie) return nullptr;
  if (cies_.size() > kMaxCies) cies_.clear();
  return &(cies_[address] = std::move(*cie));
}

std::optional<FrameEntry> FrameTable::decode_fde(std::string_view bytes, uint64_t address) {
  const auto pointer = value_at<uint32_t>(bytes, 4);
  const bool in_eh_frame = format_ == Format::kEhFrame;
  if (bytes.size() < kEntryHeader || pointer == (in_eh_frame ? 0 : ~0U)) return std::nullopt;
  const Cie* cie = cie_at(in_eh_frame ? address + 4 - pointer : fde_origin_ + pointer);
  if (cie == nullptr) return std::nullopt;
  const uint8_t encoding = cie->address_encoding;
  const size_t width = encoded_size(encoding);
  uint64_t start = encoded_value(bytes, kEntryHeader, encoding);
  if ((encoding & 0x70) == DW_EH_PE_pcrel) start += address + kEntryHeader;
  ByteReader rest(bytes);
  rest.take(kEntryHeader + (2 * width));
  if (cie->has_augmentation_data) rest.take(rest.uleb());
  return FrameEntry{start, start + encoded_value(bytes, kEntryHeader + width, encoding), cie,
                    rest.rest()};
}

// How many rows start at or before the address.
size_t FrameTable::rows_up_to(uint64_t address) {
  size_t low = 0;
  size_t high = row_count_;
  const auto narrow = [&](size_t probe) {
    if (probe < low || probe >= high) return;
    if (code_origin_ + row(probe).code <= address) {
      low = probe + 1;
    } else {
      high = probe;
    }
  };
  // Most often it is the last function again, or the next.
  for (size_t i = 0; i < 3; ++i) narrow(last_found_ - 1 + i);
  while (low < high) narrow((low + high) / 2);
  return last_found_ = low;
}

FrameTable::Found FrameTable::find(uint64_t address) {
  Found found;
  const size_t count = rows_up_to(address);
  if (count < row_count_) found.gap_end = code_origin_ + row(count).code;
  if (count == 0) return found;

  const uint64_t fde_address = fde_origin_ + row(count - 1).fde;
  const auto entry = decode_fde(read_entry(fde_address), fde_address);
  if (!entry || address < entry->start) return found;
  if (address < entry->end) {
    found.entry = entry;
  } else {
    found.gap_start = entry->end;
  }
  return found;
}

std::vector<std::pair<uint64_t, uint64_t>> FrameTable::gaps(uint64_t least_bytes) {
  std::vector<std::pair<uint64_t, uint64_t>> found;
  for (size_t index = 0, last = 0; index < row_count_; ++index) {
    const uint64_t end = code_origin_ + row(index).code;
    if (end - std::exchange(last, end) < least_bytes || index == 0) continue;
    const Found gap = find(end - 1);
    if (!gap.entry && gap.gap_start != 0 && end - gap.gap_start >= least_bytes)
      found.emplace_back(gap.gap_start, end);
  }
  return found;
}

}  // namespace bpfsamp::binary
