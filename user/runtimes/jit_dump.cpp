#include "runtimes/jit_dump.h"

#include <elf.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <tuple>
#include <vector>

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include "base/byte_reader.h"
#include "base/files.h"
#include "base/text.h"
#include "base/time.h"
#include "binary/demangle.h"
#include "binary/file_range.h"
#include "binary/file_stamp.h"

namespace bpfsamp::runtimes {
namespace {

constexpr size_t kMaxDumpEntries = 500'000;
constexpr size_t kMaxRecordsAtOnce = 4'000'000;
constexpr size_t kMaxAwaitedLineTables = 4096;
constexpr size_t kMaxLineTableBytes = kMiB;
constexpr int kMaxVersionsSearched = 4096;

struct DumpHeader {
  static constexpr uint32_t kMagic = 0x4a695444;
  static constexpr uint64_t kHasCpuTimes = 1;

  uint32_t magic;
  uint32_t version;
  uint32_t size;
  uint32_t machine;
  uint32_t padding;
  uint32_t pid;
  uint64_t time;
  uint64_t flags;

  bool operator==(const DumpHeader&) const = default;
};

struct DumpRecord {
  enum Kind : uint32_t { kLoad, kMove, kLines };

  uint32_t kind;
  uint32_t size;
  uint64_t time;
};

// The name and the code follow.
struct CodeLoad {
  uint32_t pid;
  uint32_t thread;
  uint64_t virtual_address;
  uint64_t address;
  uint64_t size;
  uint64_t index;
};

struct CodeMove {
  uint32_t pid;
  uint32_t thread;
  uint64_t virtual_address;
  uint64_t old_address;
  uint64_t address;
  uint64_t size;
  uint64_t index;
};

// The name of the source file follows.
struct LineEntry {
  uint64_t address;
  uint32_t line;
  uint32_t discriminator;
};

// The V8 of Node.js 20 writes its paths from freed memory: their sizes are right, but their first
// bytes are anything, zeros too. So a path ends where the next entry's address, or padding,
// follows.
size_t v8_path_size(std::string_view rest, uint64_t origin, uint64_t code_size) {
  const size_t padding = rest.find_last_not_of('\0') + 1;
  size_t size = rest.find('\0');
  while (size < padding && ByteReader(rest.substr(size + 1)).get<uint64_t>() - origin > code_size)
    size = rest.find('\0', size + 1);
  return size;
}

// A function's name is "JS:*NAME PATH:LINE:COLUMN". Inlined code may be from another script.
std::string_view mended_v8_path(std::string_view path, std::string_view function) {
  for (int i = 0; i < 2; ++i) function = function.substr(0, function.rfind(':'));
  if (printable(path) == path) return path;
  const size_t start = function.size() - std::min(function.size(), path.size());
  return start > 0 && function[start - 1] == ' ' ? function.substr(start) : std::string_view();
}

}  // namespace

struct JitDump::State {
  // One function at one place.
  struct Code {
    uint64_t start;
    uint64_t size;
    uint64_t time;
    uint64_t index;  // The runtime's own.
    uint64_t load;   // The positions of its records.
    uint64_t lines;  // 0 if it has none.
  };
  // Code may overlap in any way. So each is filed by the power of two of its size, under the one or
  // two blocks of that size that it touches, and there by time.
  struct Filed {
    uint64_t block;
    uint64_t time;
    uint32_t code;
    uint32_t bits;

    [[nodiscard]] auto order() const { return std::pair(time, code); }
    bool operator<(const Filed& other) const {
      return std::tuple(bits, block, order()) < std::tuple(other.bits, other.block, other.order());
    }
  };

  [[nodiscard]] binary::FileRange content() const {
    return {file.get(), 0, static_cast<uint64_t>(std::max<int64_t>(stamp.size, 0))};
  }

  void refresh() {
    const binary::FileStamp now = binary::FileStamp::of(file.get());
    if (now == stamp || now.size < 0) return;
    stamp = now;
    const std::optional<DumpHeader> found = content().get<DumpHeader>(0);
    if (found != header || content().size() < consumed) {
      *this = {std::move(file), now, found};
      if (!header) return;
      is_corrupt = header->magic != DumpHeader::kMagic || header->size < sizeof *header;
      consumed = header->size;
      // Under another clock, only the order of the records is of use.
      has_times = (header->flags & DumpHeader::kHasCpuTimes) == 0;
    }
    if (header) read_records();
  }

  void read_records() {
    constexpr size_t kPieceBytes = 16 << 10;
    constexpr size_t kLongestStart = sizeof(DumpRecord) + sizeof(CodeMove);
    std::string piece;
    uint64_t piece_start = 0;
    for (size_t count = 0; !is_corrupt; ++count) {
      if (count == kMaxRecordsAtOnce) {
        hit_limit = true;
        return;
      }
      if (consumed + kLongestStart > piece_start + piece.size())
        piece = content().bytes(piece_start = consumed, kPieceBytes);
      const std::string_view bytes = std::string_view(piece).substr(consumed - piece_start);
      ByteReader start(bytes);
      const auto record = start.get<DumpRecord>();
      // The rest is yet to be written.
      if (start.failed() || record.size > content().size() - consumed) return;
      is_corrupt = record.size < sizeof record;
      if (is_corrupt) return;
      add_record(record, ByteReader(start.rest().substr(0, record.size - sizeof record)));
      consumed += record.size;
    }
  }

  void add_record(const DumpRecord& record, ByteReader body) {
    // The time of day is far ahead of the monotonic clock.
    const uint64_t time = has_times && record.time <= monotonic_ns() ? record.time : 0;
    if (record.kind == DumpRecord::kLines) {
      if (awaited_lines.size() == kMaxAwaitedLineTables) awaited_lines.clear();
      awaited_lines[body.get<uint64_t>()] = consumed;
    } else if (record.kind == DumpRecord::kLoad) {
      const auto load = body.get<CodeLoad>();
      const auto lines = awaited_lines.extract(load.address);
      add({load.address, load.size, time, load.index, consumed, lines ? lines.mapped() : 0});
    } else if (record.kind == DumpRecord::kMove) {
      const auto move = body.get<CodeMove>();
      const auto known = by_index.find(move.index);
      if (known == by_index.end()) return;
      const Code& moved = codes[known->second];
      add({move.address, move.size, time, move.index, moved.load, moved.lines});
    }
  }

  void add(const Code& code) {
    if (code.start + code.size <= code.start || code.size > UINT32_MAX) return;
    if (codes.size() == kMaxDumpEntries) drop_older_half();
    const auto number = static_cast<uint32_t>(codes.size());
    const auto bits = static_cast<uint32_t>(std::bit_width(code.size));
    codes.push_back(code);
    by_index[code.index] = number;
    used_bits |= uint64_t{1} << bits;
    for (const uint64_t address : {code.start, code.start + code.size - 1})
      filed.insert({address >> bits, code.time, number, bits});
  }

  void drop_older_half() {
    const std::vector<Code> all = std::exchange(codes, {});
    filed.clear();
    by_index.clear();
    for (size_t number = all.size() / 2; number < all.size(); ++number) add(all[number]);
    hit_limit = true;
  }

  // The nearest code of that size at the address, from `place` on in the iterator's direction.
  template <typename Iterator>
  const Filed* nearest(Iterator place, Iterator end, uint32_t bits, uint64_t address) const {
    for (int step = 0; step < kMaxVersionsSearched && place != end && place->bits == bits &&
                       place->block == address >> bits;
         ++step, ++place) {
      const Code& code = codes[place->code];
      if (address - code.start < code.size) return &*place;
    }
    return nullptr;
  }

  [[nodiscard]] const Code* code_at(uint64_t address, uint64_t time) const {
    const Filed* earlier = nullptr;
    const Filed* later = nullptr;
    for (uint64_t left = used_bits; left != 0; left &= left - 1) {
      const auto bits = static_cast<uint32_t>(std::countr_zero(left));
      const auto after = filed.upper_bound({address >> bits, time, UINT32_MAX, bits});
      const Filed* found = nearest(std::reverse_iterator(after), filed.rend(), bits, address);
      if (found != nullptr && (earlier == nullptr || found->order() > earlier->order()))
        earlier = found;
      found = earlier == nullptr ? nearest(after, filed.end(), bits, address) : nullptr;
      if (found != nullptr && (later == nullptr || found->order() < later->order())) later = found;
    }
    const Filed* chosen = earlier != nullptr ? earlier : later;
    return chosen != nullptr ? &codes[chosen->code] : nullptr;
  }

  // What follows the start of the record at a position.
  [[nodiscard]] binary::FileRange body_at(uint64_t position) const {
    const DumpRecord record = content().get<DumpRecord>(position).value_or(DumpRecord{});
    return content().from(position, record.size).from(sizeof record);
  }

  // Each entry holds up to the next.
  void find_line(const Code& code, uint64_t position, binary::SourceFrame& frame) const {
    constexpr uint32_t kV8Padding = 0xdeadbeef;
    const bool is_v8 = header->padding == kV8Padding;
    const std::string table = body_at(code.lines).bytes(0, kMaxLineTableBytes);
    ByteReader reader(table);
    uint64_t origin = reader.get<uint64_t>();
    const auto count = reader.get<uint64_t>();
    // V8 and LLVM add the size of the ELF header that "perf inject" once put before the code. Only
    // its first entry, which is for the first instruction, gives LLVM away.
    if (is_v8 || ByteReader(reader.rest()).get<uint64_t>() == origin + sizeof(Elf64_Ehdr))
      origin += sizeof(Elf64_Ehdr);
    std::string_view source;
    std::string_view found_source;
    uint64_t nearest = 0;
    for (uint64_t left = count; left > 0; --left) {
      const auto entry = reader.get<LineEntry>();
      const std::string_view name = reader.take(
          is_v8 ? v8_path_size(reader.rest(), origin, code.size) : reader.rest().find('\0'));
      reader.take(1);
      if (reader.failed()) break;
      if (name != "\xff") source = name;  // That stands for the one before.
      const uint64_t start = entry.address - origin;
      if (start > position || start < nearest) continue;
      nearest = start;
      found_source = source;
      frame.line = entry.line;
    }
    if (is_v8) found_source = mended_v8_path(found_source, frame.function);
    frame.source = found_source.substr(0, PATH_MAX);
    if (frame.source.empty()) frame.line = 0;
  }

  Fd file;
  binary::FileStamp stamp;
  std::optional<DumpHeader> header;
  uint64_t consumed = 0;
  bool has_times = false;
  bool is_corrupt = false;
  bool hit_limit = false;
  uint64_t used_bits = 0;
  std::vector<Code> codes;  // In the file's order.
  absl::btree_set<Filed> filed;
  absl::flat_hash_map<uint64_t, uint32_t> by_index;
  absl::flat_hash_map<uint64_t, uint64_t> awaited_lines;  // Their code's record comes after them.
};

JitDump::JitDump(Fd file) : state_(new State{std::move(file)}) {}
JitDump::~JitDump() = default;

void JitDump::refresh() { state_->refresh(); }

binary::SourceFrame JitDump::find(uint64_t address, uint64_t time_ns) const {
  const State::Code* code = state_->code_at(address, time_ns);
  if (code == nullptr) return {};
  const std::string name = state_->body_at(code->load).text(sizeof(CodeLoad));
  // LLVM records symbols. Other runtimes' names may hold an @ that is no version.
  binary::SourceFrame frame{name.starts_with("_Z") || name.starts_with("_R")
                                ? binary::demangle(name)
                                : name.substr(0, binary::kMaxNameBytes)};
  if (code->lines != 0) state_->find_line(*code, address - code->start, frame);
  return frame;
}

bool JitDump::hit_limit() const { return state_->hit_limit; }

bool JitDump::is_corrupt() const { return state_->is_corrupt; }

size_t JitDump::memory() const {
  constexpr size_t kBytesPerFiled = 32;
  constexpr size_t kBytesPerIndex = 17;
  return (state_->codes.capacity() * sizeof(State::Code)) +
         (state_->filed.size() * kBytesPerFiled) + (state_->by_index.capacity() * kBytesPerIndex);
}

}  // namespace bpfsamp::runtimes
