#include "binary/go_table.h"

#include <algorithm>

#include "base/files.h"
#include "binary/go_code.h"
#include "binary/go_module.h"

namespace bpfsamp::binary {
namespace {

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
  uint32_t start_line;
  uint8_t flags;
  FileRange tail;  // The count of its data, then the offsets of its tables and of its data.
};

struct GoTable::InlinedCall {
  uint32_t name;
  uint32_t call_position;  // An instruction whose line is that of the call.
  uint32_t start_line;     // Since Go 1.20.
};

std::optional<GoTable> GoTable::read(const ElfFile& elf) {
  const std::optional<GoModule> module = GoModule::find(elf);
  if (!module) return std::nullopt;
  const FileRange& content = module->table;
  const GoHeader* header = &module->header;

  GoTable table;
  table.since_1_20_ = header->magic == GoHeader::kGo120Magic;
  table.machine_ = elf.header().e_machine;
  table.instruction_size_ = header->instruction_size;
  table.text_ = module->text;
  table.code_ = elf.content_at(module->text);
  table.function_data_ = module->function_data;
  table.names_ = content.from(header->names, header->unit_files - header->names);
  table.unit_files_ = content.from(header->unit_files);
  table.file_names_ = content.from(header->file_names);
  table.value_tables_ = content.from(header->value_tables);
  table.records_ = content.from(header->records);
  table.index_.resize(header->functions + 1);
  if (!table.records_.read(0, table.index_.data(), table.index_.size() * sizeof(IndexRow))) {
    return std::nullopt;
  }
  return table;
}

std::optional<GoTable::Function> GoTable::function_at(uint64_t address) const {
  const auto after = std::ranges::upper_bound(index_, address - text_, {}, &IndexRow::start);
  if (after == index_.begin() || after == index_.end()) return std::nullopt;
  const IndexRow& row = after[-1];
  const std::optional<Record> record = records_.get<Record>(row.record);
  if (!record || record->start != row.start) return std::nullopt;
  const uint64_t count_position = sizeof(Record) + (since_1_20_ ? 7 : 3);
  return Function{text_ + row.start,
                  text_ + after->start,
                  *record,
                  since_1_20_ ? records_.get<uint32_t>(row.record + sizeof(Record)).value_or(0) : 0,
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
  const std::string name = switches_stack ? names_.text(function->record.name) : "";
  // mcall leaves its goroutine for good, which may be running elsewhere by now.
  const bool is_outermost = (function->flags & 1) != 0 || name == "runtime.mcall";
  std::vector<Frame> frames;
  if (name == "runtime.morestack") frames = morestack_frames(*function, address);
  if (!frames.empty()) return frames;
  for_each_value(function->record.sp_table, [&](int32_t size, uint64_t length) {
    const uint64_t end = std::min(function->start + length, function->end);
    if (end > address) frames.push_back({size, end, is_outermost, switches_stack});
    return end < function->end;
  });
  frames.push_back({.end = std::max(function->end, address + 1)});
  return frames;
}

std::string GoTable::code_of(const Function& function, uint64_t max_size) const {
  return code_.bytes(function.start - text_, std::min(function.end - function.start, max_size));
}

// It has no frame, so until it switches stacks the function that grew is its plain caller.
std::vector<GoTable::Frame> GoTable::morestack_frames(const Function& morestack,
                                                      uint64_t address) const {
  constexpr uint64_t kMaxCodeBytes = 512;
  constexpr int kMaxFunctionsBetween = 8;
  const auto before_switch = go_code_before_switch(machine_, code_of(morestack, kMaxCodeBytes));
  if (!before_switch) return {};
  Frame switched{0, std::max(morestack.end, address + 1), false, true};
  std::optional<Function> earlier = morestack;
  for (int i = 0; i < kMaxFunctionsBetween && (earlier = function_at(earlier->start - 1)); ++i) {
    if (names_.text(earlier->record.name) != "runtime.systemstack") continue;
    switched.curg_offset = go_curg_offset(machine_, code_of(*earlier, kMaxCodeBytes)).value_or(0);
  }
  if (address >= morestack.start + *before_switch) return {switched};
  return {{0, morestack.start + *before_switch}, switched};
}

uint64_t GoTable::past_stack_check(uint64_t entry) const {
  constexpr uint64_t kMaxCheckBytes = 64;
  const std::optional<Function> function = function_at(entry);
  if (!function || function->start != entry) return entry;
  const uint64_t without_frame = frames_from(entry).front().end - entry;
  if (without_frame > kMaxCheckBytes) return entry;
  return entry + go_stack_check_size(machine_, code_of(*function, without_frame));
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
    if (since_1_20_) frames.back().start_line = call ? call->start_line : function->start_line;
    if (!call) {
      std::ranges::reverse(frames);
      return frames;
    }
    position = call->call_position;
  }
  return {};
}

}  // namespace bpfsamp::binary
