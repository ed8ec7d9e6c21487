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

// The table does not tell its length. The last symbol ends the chain of the highest bucket.
uint64_t symbols_in_gnu_hash(const FileRange& table, uint64_t word_size) {
  struct Header {
    uint32_t buckets;
    uint32_t first_symbol;
    uint32_t filter_words;
    uint32_t filter_shift;
  };
  const Header header = table.get<Header>(0).value_or(Header{});
  const FileRange buckets = table.from(sizeof header + (header.filter_words * word_size));
  const uint64_t bucket_bytes = header.buckets * uint64_t{4};
  if (bucket_bytes > kMaxBucketBytes) return 0;
  uint64_t last = 0;
  buckets.from(0, bucket_bytes).for_each<uint32_t>([&](uint64_t first) {
    last = std::max(last, first);
  });
  if (last < header.first_symbol) return header.first_symbol;
  const FileRange chain = buckets.from(bucket_bytes + ((last - header.first_symbol) * 4));
  for (uint64_t length = 0; length < kMaxChainLength; ++length) {
    if ((chain.get<uint32_t>(length * 4).value_or(0) & 1) != 0) return last + length + 1;
  }
  return 0;
}

DynamicTables tables_by_segment(const ElfFile& elf) {
  std::map<int64_t, uint64_t> entries = dynamic_entries(elf);
  const auto table = [&](int64_t tag, uint64_t size = UINT64_MAX) {
    return entries.contains(tag) ? elf.content_at(entries[tag]).from(0, size) : FileRange();
  };
  const uint64_t count = entries.contains(DT_HASH)
                             ? table(DT_HASH).get<uint32_t>(4).value_or(0)
                             : symbols_in_gnu_hash(table(DT_GNU_HASH), elf.is_64_bit() ? 8 : 4);
  return {table(DT_SYMTAB, count * elf.symbol_size()), table(DT_SYMTAB),
          table(DT_STRTAB, entries[DT_STRSZ]), table(DT_RELA, entries[DT_RELASZ]),
          entries[DT_PLTREL] == DT_RELA ? table(DT_JMPREL, entries[DT_PLTRELSZ]) : FileRange()};
}

}  // namespace

DynamicTables DynamicTables::of(const ElfFile& elf) {
  if (elf.sections().empty()) return tables_by_segment(elf);
  const auto table = [&](const Section* section) {
    return section != nullptr ? elf.content(*section) : FileRange();
  };
  const Section* symbols = elf.section_of_type(SHT_DYNSYM);
  // Go's own linker has another name for it.
  const Section* relocations = elf.section(elf.section(".rela") != nullptr ? ".rela" : ".rela.dyn");
  return {table(symbols), table(symbols),
          table(symbols != nullptr ? elf.linked(*symbols) : nullptr), table(relocations),
          table(elf.section(".rela.plt"))};
}

}  // namespace bpfsamp::binary
