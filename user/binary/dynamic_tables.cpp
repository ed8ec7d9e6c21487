#include "binary/dynamic_tables.h"

#include <algorithm>
#include <map>

#include "base/files.h"

namespace bpfsamp::binary {
namespace {

constexpr uint64_t kMaxDynamicBytes = 64 << 10;
constexpr uint64_t kMaxBucketBytes = 16 * kMiB;
constexpr uint64_t kMaxChainLength = 4096;

std::map<int64_t, uint64_t> dynamic_entries(const ElfFile& elf) {
  std::map<int64_t, uint64_t> entries;
  const GElf_Phdr* segment = elf.segment(PT_DYNAMIC);
  if (segment == nullptr) return entries;
  bool has_ended = false;
  const auto add = [&](const auto& entry) {
    has_ended |= entry.d_tag == DT_NULL;
    if (!has_ended) entries[entry.d_tag] = entry.d_un.d_val;
  };
  const FileRange table =
      elf.content().from(segment->p_offset, std::min(segment->p_filesz, kMaxDynamicBytes));
  elf.is_64_bit() ? table.for_each<Elf64_Dyn>(add) : table.for_each<Elf32_Dyn>(add);
  return entries;
}

DynamicTables tables_by_segment(const ElfFile& elf) {
  std::map<int64_t, uint64_t> entries = dynamic_entries(elf);
  const auto table = [&](int64_t tag, uint64_t size = UINT64_MAX) {
    return entries.contains(tag) ? elf.content_at(entries[tag]).from(0, size) : FileRange();
  };
  const uint64_t count = entries.contains(DT_HASH)
                             ? table(DT_HASH).get<uint32_t>(4).value_or(0)
                             : GnuHash(table(DT_GNU_HASH), elf.is_64_bit() ? 8 : 4).symbol_count();
  return {table(DT_SYMTAB, count * elf.symbol_size()),
          table(DT_SYMTAB),
          table(DT_STRTAB, entries[DT_STRSZ]),
          table(DT_RELA, entries[DT_RELASZ]),
          entries[DT_PLTREL] == DT_RELA ? table(DT_JMPREL, entries[DT_PLTRELSZ]) : FileRange(),
          table(DT_GNU_HASH)};
}

}  // namespace

GnuHash::GnuHash(const FileRange& table, uint64_t word_size) {
  struct Header {
    uint32_t buckets;
    uint32_t first_symbol;
    uint32_t filter_words;
    uint32_t filter_shift;
  };
  const Header header = table.get<Header>(0).value_or(Header{});
  const FileRange rest = table.from(sizeof header + (header.filter_words * word_size));
  const uint64_t bucket_bytes = header.buckets * uint64_t{4};
  first_symbol_ = bucket_bytes > kMaxBucketBytes ? 0 : header.first_symbol;
  if (first_symbol_ == 0) return;
  buckets_ = rest.from(0, bucket_bytes);
  chains_ = rest.from(bucket_bytes);
}

uint64_t GnuHash::first_of(uint32_t hash) const {
  return buckets_.size() < 4 ? 0
                             : buckets_.get<uint32_t>(hash % (buckets_.size() / 4) * 4).value_or(0);
}

void GnuHash::for_each_in_chain(uint64_t first,
                                const std::function<void(uint64_t, uint32_t)>& visit) const {
  for (uint64_t index = first; index >= first_symbol_ && index < first + kMaxChainLength; ++index) {
    const std::optional<uint32_t> hash = chains_.get<uint32_t>((index - first_symbol_) * 4);
    if (hash) visit(index, *hash);
    if ((hash.value_or(1) & 1) != 0) break;
  }
}

uint64_t GnuHash::symbol_count() const {
  uint64_t last = 0;
  buckets_.for_each<uint32_t>([&](uint64_t first) { last = std::max(last, first); });
  uint64_t count = first_symbol_;
  for_each_in_chain(last, [&count](uint64_t index, uint32_t /*hash*/) { count = index + 1; });
  return count;
}

DynamicTables DynamicTables::of(const ElfFile& elf) {
  if (elf.sections().empty()) return tables_by_segment(elf);
  const auto table = [&](const Section* section) {
    return section != nullptr ? elf.content(*section) : FileRange();
  };
  const Section* symbols = elf.section_of_type(SHT_DYNSYM);
  // Go's own linker has another name for it.
  const Section* relocations = elf.section(elf.section(".rela") != nullptr ? ".rela" : ".rela.dyn");
  return {table(symbols),
          table(symbols),
          table(symbols != nullptr ? elf.linked(*symbols) : nullptr),
          table(relocations),
          table(elf.section(".rela.plt")),
          table(elf.section_of_type(SHT_GNU_HASH))};
}

}  // namespace bpfsamp::binary
