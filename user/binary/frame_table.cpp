#include "binary/frame_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <array>
#include <cstring>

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

std::optional<uint8_t> address_encoding_of(std::string& cie) {
  static constexpr std::array<unsigned char, EI_NIDENT> kIdentity = {0, 0,          0,
                                                                     0, ELFCLASS64, ELFDATA2LSB};
  Elf_Data data{.d_buf = cie.data(), .d_size = cie.size()};
  Dwarf_Off next = 0;
  Dwarf_CFI_Entry entry;
  if (dwarf_next_cfi(kIdentity.data(), &data, true, 0, &next, &entry) != 0 ||
      !dwarf_cfi_cie_p(&entry)) {
    return std::nullopt;
  }
  const std::string_view values(reinterpret_cast<const char*>(entry.cie.augmentation_data),
                                entry.cie.augmentation_data_size);
  size_t at = 0;
  for (const char letter : std::string_view(entry.cie.augmentation)) {
    if (letter == 'R') return value_at<uint8_t>(values, at);
    if (letter == 'P') at += encoded_size(value_at<uint8_t>(values, at)) + 1;
    if (letter == 'L') ++at;
  }
  return DW_EH_PE_absptr;
}

}  // namespace

FrameTable::Reader FrameTable::reader_of(const ElfFile& elf) {
  return [content = elf.content(), layout = elf.layout()](uint64_t address, size_t size) {
    return content.bytes(layout.offset_of(address).value_or(content.size()), size);
  };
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
  FrameTable table(std::move(reader), Format::kEhFrame);
  table.code_origin_ = table.fde_origin_ = header;
  table.row_count_ = value_at<uint32_t>(head, count_at);
  table.rows_address_ = header + count_at + 4;
  return table;
}

FrameTable FrameTable::scanned(Reader reader, Format format, uint64_t start, uint64_t size,
                               uint64_t code) {
  FrameTable table(std::move(reader), format);
  table.code_origin_ = code;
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
  return (scanned_.size() + pages_.size() * kRowsPerPage) * sizeof(Row);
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

std::string FrameTable::read_entry(uint64_t address) const {
  std::string bytes = read_(address, 256);
  const size_t size = size_t{4} + value_at<uint32_t>(bytes, 0);
  if (size < kEntryHeader || size > kMaxEntryBytes) return {};
  if (size > bytes.size()) bytes = read_(address, size);
  bytes.resize(bytes.size() < size ? 0 : size);
  return bytes;
}

const FrameTable::Cie* FrameTable::cie_at(uint64_t address) {
  if (const auto known = cies_.find(address); known != cies_.end()) return &known->second;
  std::string bytes = read_entry(address);
  if (bytes.empty() || bytes.size() > kMaxCieBytes) return nullptr;
  // The two formats differ only in how entries tell their kind.
  if (format_ == Format::kDebugFrame) bytes.replace(4, 4, 4, '\0');
  const auto encoding = address_encoding_of(bytes);
  if (!encoding || encoded_size(*encoding) == 0) return nullptr;
  if (cies_.size() > kMaxCies) cies_.clear();
  return &(cies_[address] = {std::move(bytes), *encoding});
}

std::optional<FrameTable::Fde> FrameTable::decode_fde(std::string_view bytes, uint64_t address) {
  const auto pointer = value_at<uint32_t>(bytes, 4);
  const bool in_eh_frame = format_ == Format::kEhFrame;
  if (bytes.size() < kEntryHeader || pointer == (in_eh_frame ? 0 : ~0U)) return std::nullopt;
  const Cie* cie = cie_at(in_eh_frame ? address + 4 - pointer : fde_origin_ + pointer);
  if (cie == nullptr) return std::nullopt;
  const uint8_t encoding = cie->address_encoding;
  uint64_t start = encoded_value(bytes, kEntryHeader, encoding);
  if ((encoding & 0x70) == DW_EH_PE_pcrel) start += address + kEntryHeader;
  return Fde{cie, start,
             start + encoded_value(bytes, kEntryHeader + encoded_size(encoding), encoding)};
}

FrameTable::Found FrameTable::find(uint64_t address) {
  Found found;
  size_t low = 0;
  for (size_t high = row_count_; low < high;) {
    const size_t middle = (low + high) / 2;
    const uint64_t start = code_origin_ + row(middle).code;
    if (start <= address) {
      low = middle + 1;
    } else {
      high = middle;
      found.gap_end = start;
    }
  }
  if (low == 0) return found;

  const uint64_t fde_address = fde_origin_ + row(low - 1).fde;
  std::string bytes = read_entry(fde_address);
  const auto fde = decode_fde(bytes, fde_address);
  if (!fde || address < fde->start) return found;
  if (address >= fde->end) {
    found.gap_start = fde->end;
    return found;
  }
  const std::string& cie = fde->cie->bytes;
  const auto pointer = static_cast<uint32_t>(cie.size() + 4);
  memcpy(&bytes[4], &pointer, sizeof pointer);
  found.entry = {fde->start, fde->end, cie + bytes, fde_address - cie.size()};
  return found;
}

}  // namespace bpfsamp::binary
