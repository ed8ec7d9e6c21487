#include "binary/go_table.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/files.h"

namespace bpfsamp::binary {
namespace {

constexpr uint32_t kGo118Magic = 0xfffffff0;
constexpr uint32_t kGo120Magic = 0xfffffff1;
constexpr uint64_t kMaxGoFunctions = 2'000'000;
constexpr uint64_t kMaxGoSearchBytes = 256 * kMiB;

// The runtime's pcHeader. Its offsets count from its own start.
struct GoHeader {
  uint32_t magic;
  uint16_t zero;
  uint8_t instruction_size;
  uint8_t pointer_size;
  uint64_t functions;
  uint64_t files;
  uint64_t text;
  uint64_t names;
  uint64_t unit_files;
  uint64_t file_names;
  uint64_t value_tables;
  uint64_t records;
};

// The position of the first aligned word for which `accept(word, position)` holds.
template <typename Accept>
std::optional<uint64_t> find_word(const FileRange& range, Accept accept) {
  std::optional<uint64_t> found;
  for (uint64_t piece = 0; !found && piece < std::min(range.size(), kMaxGoSearchBytes);
       piece += kMiB) {
    uint64_t position = piece;
    range.from(piece, kMiB).for_each<uint64_t>([&](uint64_t word) {
      if (!found && accept(word, position)) found = position;
      position += sizeof word;
    });
  }
  return found;
}

bool is_go_header(const GoHeader& header) {
  return (header.magic == kGo118Magic || header.magic == kGo120Magic) && header.zero == 0 &&
         header.pointer_size == 8 && header.functions <= kMaxGoFunctions;
}

// A C linker merges the table of a position-independent program into .data.rel.ro.
std::optional<uint64_t> find_go_header(const ElfFile& elf) {
  for (const std::string_view name : {".gopclntab", ".data.rel.ro.gopclntab"}) {
    if (const Section* section = elf.section(name)) return section->header.sh_offset;
  }
  const Section* merged = elf.section(".data.rel.ro");
  if (merged == nullptr || elf.section(".go.buildinfo") == nullptr) return std::nullopt;
  const auto position = find_word(elf.content(*merged), [](uint64_t word, uint64_t) {
    GoHeader start{};
    memcpy(&start, &word, sizeof word);
    return is_go_header(start);
  });
  if (!position) return std::nullopt;
  return merged->header.sh_offset + *position;
}

// Reads the runtime's variable-length numbers.
class GoNumbers {
 public:
  explicit GoNumbers(FileRange table) : table_(table) {}

  // 0 at the end of the table.
  uint32_t next() {
    uint32_t number = 0;
    for (int shift = 0; shift < 32; shift += 7) {
      if (used_ == piece_.size()) {
        table_ = table_.from(used_);
        piece_ = table_.bytes(0, 1024);
        used_ = 0;
        if (piece_.empty()) return 0;
      }
      const auto byte = static_cast<uint8_t>(piece_[used_++]);
      number |= (byte & 0x7fU) << shift;
      if (byte < 0x80) break;
    }
    return number;
  }

 private:
  FileRange table_;
  std::string piece_;
  size_t used_ = 0;
};

}  // namespace

// The start of the runtime's _func.
struct GoTable::Record {
  uint32_t start;
  uint32_t name;
  uint32_t unused[2];
  uint32_t sp_table;
  uint32_t file_table;
  uint32_t line_table;
  uint32_t table_count;
  uint32_t first_unit_file;
};

struct GoTable::Function {
  uint64_t start;
  uint64_t end;
  Record record;
  uint8_t flags;
  FileRange tail;  // The count of its data, then the offsets of its tables and of its data.
};

struct GoTable::InlinedCall {
  uint32_t name;
  uint32_t call_position;  // An instruction whose line is that of the call.
};

std::optional<GoTable> GoTable::read(const ElfFile& elf) {
  const std::optional<uint64_t> offset = find_go_header(elf);
  if (!offset) return std::nullopt;
  const FileRange content = elf.content().from(*offset);
  const std::optional<GoHeader> header = content.get<GoHeader>(0);
  if (!header || !is_go_header(*header)) return std::nullopt;

  GoTable table;
  table.since_1_20_ = header->magic == kGo120Magic;
  table.instruction_size_ = header->instruction_size;
  table.text_ = header->text;
  table.names_ = content.from(header->names, header->unit_files - header->names);
  table.unit_files_ = content.from(header->unit_files);
  table.file_names_ = content.from(header->file_names);
  table.value_tables_ = content.from(header->value_tables);
  table.records_ = content.from(header->records);
  table.index_.resize(header->functions + 1);
  if (!table.records_.read(0, table.index_.data(), table.index_.size() * sizeof(IndexRow))) {
    return std::nullopt;
  }
  table.read_module_data(elf, elf.layout().address_of(*offset).value_or(0));
  if (table.text_ == 0) return std::nullopt;
  return table;
}

// The runtime's moduledata starts with pointers to the table and its names. Only it tells where
// the trees of inlined calls are and, where the header leaves that out, where the code starts.
void GoTable::read_module_data(const ElfFile& elf, uint64_t table_address) {
  constexpr uint64_t kNamesSizeWord = 2;
  constexpr uint64_t kTextWord = 22;
  const uint64_t function_data_word = since_1_20_ ? 40 : 38;
  for (const std::string_view name : {".go.module", ".noptrdata"}) {
    const Section* section = elf.section(name);
    if (section == nullptr) continue;
    const FileRange data = elf.content(*section);
    const auto word_at = [&](uint64_t start, uint64_t index) {
      return data.get<uint64_t>(start + (index * 8)).value_or(0);
    };
    const auto start = find_word(data, [&](uint64_t word, uint64_t position) {
      // The names may be followed by padding.
      return word == table_address && names_.size() - word_at(position, kNamesSizeWord) < 64;
    });
    if (!start) continue;
    if (text_ == 0) text_ = word_at(*start, kTextWord);
    const auto offset = elf.layout().offset_of(word_at(*start, function_data_word));
    if (offset) function_data_ = elf.content().from(*offset);
    return;
  }
}

std::optional<GoTable::Function> GoTable::function_at(uint64_t address) const {
  const auto after = std::ranges::upper_bound(index_, address - text_, {}, &IndexRow::start);
  if (after == index_.begin() || after == index_.end()) return std::nullopt;
  const IndexRow& row = after[-1];
  const std::optional<Record> record = records_.get<Record>(row.record);
  if (!record || record->start != row.start) return std::nullopt;
  const uint64_t count_position = sizeof(Record) + (since_1_20_ ? 7 : 3);
  return Function{text_ + row.start, text_ + after->start, *record,
                  records_.get<uint8_t>(row.record + count_position - 2).value_or(0),
                  records_.from(row.record + count_position)};
}

std::optional<Symbol> GoTable::find(uint64_t address) const {
  const std::optional<Function> function = function_at(address);
  if (!function) return std::nullopt;
  std::string name = names_.text(function->record.name);
  if (name.empty()) return std::nullopt;
  return Symbol{std::move(name), function->start, function->end};
}

// A table is pairs of a change of value and the length of code that has it. `visit(value, end)`
// returns whether to go on.
template <typename Visit>
void GoTable::for_each_value(uint32_t table, Visit visit) const {
  if (table == 0) return;
  GoNumbers numbers(value_tables_.from(table, kMiB / 4));
  uint32_t value = UINT32_MAX;
  uint64_t end = 0;
  do {
    const uint32_t change = numbers.next();
    const uint64_t length = uint64_t{numbers.next()} * instruction_size_;
    if (change == 0 && (end != 0 || length == 0)) return;
    value += (change & 1) != 0 ? ~(change >> 1) : change >> 1;
    end += length;
  } while (visit(static_cast<int32_t>(value), end));
}

// -1 means none.
int32_t GoTable::value_at(uint32_t table, uint64_t position) const {
  int32_t found = -1;
  for_each_value(table, [&](int32_t value, uint64_t end) {
    if (end > position) found = value;
    return end <= position;
  });
  return found;
}

std::vector<GoTable::Frame> GoTable::frames_from(uint64_t address) const {
  const std::optional<Function> function = function_at(address);
  if (!function) {
    const auto next = std::ranges::upper_bound(index_, address - text_, {}, &IndexRow::start);
    if (address < text_) return {{.end = text_}};
    return {
        {.end = next == index_.end() ? UINT64_MAX : std::max(text_ + next->start, address + 1)}};
  }
  const bool switches_stack = (function->flags & 2) != 0;
  // mcall leaves its goroutine for good, which may be running elsewhere by now.
  const bool is_outermost =
      (function->flags & 1) != 0 ||
      (switches_stack && names_.text(function->record.name) == "runtime.mcall");
  std::vector<Frame> frames;
  for_each_value(function->record.sp_table, [&](int32_t size, uint64_t length) {
    const uint64_t end = std::min(function->start + length, function->end);
    if (end > address) frames.push_back({size, end, is_outermost, switches_stack});
    return end < function->end;
  });
  frames.push_back({.end = std::max(function->end, address + 1)});
  return frames;
}

SourceFrame GoTable::place_of(const Function& function, uint64_t position) const {
  const int32_t file = value_at(function.record.file_table, position);
  const int32_t line = value_at(function.record.line_table, position);
  if (file < 0 || line < 0) return {};
  const auto name =
      unit_files_.get<uint32_t>((uint64_t{function.record.first_unit_file} + file) * 4);
  return {"", file_names_.text(name.value_or(UINT32_MAX)), static_cast<uint32_t>(line)};
}

std::optional<GoTable::InlinedCall> GoTable::inlined_at(const Function& function,
                                                        uint64_t position) const {
  constexpr uint64_t kIndexTable = 2;
  constexpr uint64_t kTreeData = 3;
  const uint64_t tables = function.record.table_count;
  if (tables <= kIndexTable || function.tail.get<uint8_t>(0).value_or(0) <= kTreeData) {
    return std::nullopt;
  }
  const FileRange offsets = function.tail.from(1);
  const int64_t index = value_at(offsets.get<uint32_t>(kIndexTable * 4).value_or(0), position);
  const auto tree = offsets.get<uint32_t>((tables + kTreeData) * 4);
  if (index < 0 || !tree) return std::nullopt;
  const auto call =
      function_data_.get<InlinedCall>(*tree + (since_1_20_ ? (index * 16) + 4 : (index * 20) + 12));
  // Should a later Go move things about, no name is better than a wrong one.
  if (!call || call->call_position >= function.end - function.start || call->name == 0 ||
      names_.get<char>(call->name - 1) != '\0') {
    return std::nullopt;
  }
  return call;
}

std::vector<Symbol> GoTable::all() const {
  std::vector<Symbol> symbols;
  for (const IndexRow& row : index_) {
    if (std::optional<Symbol> symbol = find(text_ + row.start))
      symbols.push_back(std::move(*symbol));
  }
  return symbols;
}

std::vector<SourceFrame> GoTable::frames(uint64_t address) const {
  const std::optional<Function> function = function_at(address);
  if (!function) return {};
  std::vector<SourceFrame> frames;
  for (uint64_t position = address - function->start; frames.size() <= kMaxInlineDepth;) {
    const std::optional<InlinedCall> call = inlined_at(*function, position);
    frames.push_back(place_of(*function, position));
    frames.back().function = names_.text(call ? call->name : function->record.name);
    if (!call) {
      std::ranges::reverse(frames);
      return frames;
    }
    position = call->call_position;
  }
  return {};
}

}  // namespace bpfsamp::binary
