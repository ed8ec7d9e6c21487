#include "runtimes/perf_map.h"

#include <sys/stat.h>

#include <algorithm>

#include <absl/container/btree_map.h>

#include "base/files.h"
#include "base/text.h"
#include "binary/demangle.h"
#include "binary/file_range.h"
#include "binary/file_stamp.h"

namespace bpfsamp::runtimes {
namespace {

constexpr uint64_t kMaxUnreadMapBytes = 256 * kMiB;
constexpr size_t kMaxMapEntries = 500'000;
constexpr size_t kMaxMapLineBytes = size_t{64} << 10;
constexpr size_t kMapTailBytes = 256;

std::optional<uint64_t> take_hex_field(std::string_view& line) {
  const size_t end = line.find_first_of(" \t");
  if (end == std::string_view::npos) return std::nullopt;
  std::string_view field = line.substr(0, end);
  line = trim(line.substr(end));
  if (field.starts_with("0x") || field.starts_with("0X")) field.remove_prefix(2);
  return parse_digits(field, 16);
}

}  // namespace

struct PerfMap::State {
  struct Span {
    uint64_t end;
    uint64_t name_position : 48;
    uint64_t name_size : 16;
  };

  [[nodiscard]] binary::FileRange content() const {
    return {file.get(), 0, static_cast<uint64_t>(stamp.size)};
  }

  void refresh() {
    const binary::FileStamp now = binary::FileStamp::of(file.get());
    if (now == stamp || now.size < 0) return;
    stamp = now;
    // The JVM writes the whole file anew instead of adding to it.
    if (content().bytes(consumed - tail.size(), tail.size()) != tail) {
      spans.clear();
      consumed = 0;
      within_line = false;
    }
    if (content().size() - consumed > kMaxUnreadMapBytes) {
      spans.clear();
      consumed = content().size() - kMaxUnreadMapBytes;
      within_line = hit_limit = true;
    }
    while (read_piece()) {
    }
    const size_t size = std::min(consumed, kMapTailBytes);
    tail = content().bytes(consumed - size, size);
  }

  // A last line without its newline may still be growing: it counts now, and is read again.
  bool read_piece() {
    const std::string piece = content().bytes(consumed, kMaxMapLineBytes);
    size_t start = 0;
    for (size_t end = 0; (end = piece.find('\n', start)) != std::string::npos; start = end + 1) {
      if (!std::exchange(within_line, false)) add_line(piece, start, end);
    }
    if (start == 0) {
      if (!within_line) add_line(piece, 0, piece.size());
      if (piece.size() < kMaxMapLineBytes) return false;
      within_line = true;
      start = piece.size();
    }
    consumed += start;
    return true;
  }

  void add_line(std::string_view piece, size_t start, size_t end) {
    const std::optional<Entry> entry = parse_line(piece.substr(start, end - start));
    if (!entry) return;
    clear(entry->start, entry->end);
    spans[entry->start] = {entry->end, consumed + (entry->name.data() - piece.data()),
                           std::min(entry->name.size(), binary::kMaxNameBytes)};
    if (spans.size() > kMaxMapEntries) drop_older_half();
  }

  // Code is replaced whole, but some runtimes announce a large area and then parts of it.
  void clear(uint64_t start, uint64_t end) {
    auto next = spans.lower_bound(end);
    if (next == spans.begin()) return;
    if (const Span last = std::prev(next)->second; last.end > end) spans.emplace(end, last);
    next = spans.erase(spans.lower_bound(start), spans.lower_bound(end));
    if (next != spans.begin()) {
      Span& before = std::prev(next)->second;
      before.end = std::min(before.end, start);
    }
  }

  void drop_older_half() {
    std::vector<uint64_t> positions;
    for (const auto& [start, span] : spans) positions.push_back(span.name_position);
    const auto middle = positions.begin() + std::ssize(positions) / 2;
    std::nth_element(positions.begin(), middle, positions.end());
    absl::erase_if(spans, [&](const auto& item) { return item.second.name_position <= *middle; });
    hit_limit = true;
  }

  Fd file;
  binary::FileStamp stamp;
  uint64_t consumed = 0;
  bool within_line = false;  // `consumed` is in the middle of a line.
  bool hit_limit = false;
  std::string tail;                       // The bytes before `consumed`.
  absl::btree_map<uint64_t, Span> spans;  // Disjoint, by start.
};

std::optional<PerfMap::Entry> PerfMap::parse_line(std::string_view line) {
  if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
  line = trim(line);
  const std::optional<uint64_t> start = take_hex_field(line);
  const std::optional<uint64_t> size = take_hex_field(line);
  if (!start || !size || *start + *size <= *start || line.empty()) return std::nullopt;
  return Entry{*start, *start + *size, line};
}

PerfMap::PerfMap(Fd file) : state_(new State{std::move(file)}) {}
PerfMap::~PerfMap() = default;

void PerfMap::refresh() { state_->refresh(); }

std::string PerfMap::find(uint64_t address) const {
  const auto after = state_->spans.upper_bound(address);
  if (after == state_->spans.begin()) return {};
  const State::Span& span = std::prev(after)->second;
  return address < span.end ? state_->content().bytes(span.name_position, span.name_size) : "";
}

bool PerfMap::is_unlinked() const {
  struct stat status{};
  return fstat(state_->file.get(), &status) != 0 || status.st_nlink == 0;
}

bool PerfMap::hit_limit() const { return state_->hit_limit; }

size_t PerfMap::memory() const {
  constexpr size_t kBytesPerSpan = 32;
  return state_->spans.size() * kBytesPerSpan;
}

}  // namespace bpfsamp::runtimes
