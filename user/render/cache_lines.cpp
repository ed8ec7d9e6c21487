#include "render/cache_lines.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <span>

#include <fmt/core.h>

#include "base/text.h"
#include "formats/numbers.h"

namespace bpfsamp::render {
namespace {

constexpr uint64_t kLineBytes = 64;
constexpr size_t kMostUsers = 3;

enum LineKey { kAddr, kType, kField, kOffset, kSize, kAccess, kLineKeyCount };
constexpr std::array<std::string_view, kLineKeyCount> kLineKeys{
    "addr", "data_type", "data_field", "data_offset", "data_size", "data_access"};

using Users = std::map<std::string, uint64_t>;  // Samples by the other keys, such as sym.

// A byte of a line, and the member that is there.
struct Spot {
  uint64_t byte;
  std::string_view type;
  std::string_view field;
  std::string_view offset;
  std::string_view size;

  auto operator<=>(const Spot&) const = default;
};

struct SpotUse {
  uint64_t samples = 0;
  Users readers;
  Users writers;
};

// One line, or several that hold the same part of a type.
struct Lines {
  uint64_t first_address = 0;
  size_t count = 1;
  uint64_t samples = 0;
  uint64_t first_event_samples = 0;
  std::map<Spot, SpotUse> spots;

  void add(const Lines& other) {
    count += other.count;
    samples += other.samples;
    first_event_samples += other.first_event_samples;
    for (const auto& [spot, use] : other.spots) {
      SpotUse& sum = spots[spot];
      sum.samples += use.samples;
      for (const auto& [name, number] : use.readers) sum.readers[name] += number;
      for (const auto& [name, number] : use.writers) sum.writers[name] += number;
    }
  }
};

void add_rows(const profile::Profile& profile, const profile::EventProfile& event, bool is_first,
              std::map<uint64_t, Lines>& lines) {
  std::array<size_t, kLineKeyCount> columns{};
  std::vector<size_t> others = event.plain_keys();
  for (size_t key = 0; key < kLineKeyCount; ++key) {
    columns[key] = std::ranges::find(event.keys, kLineKeys[key]) - event.keys.begin();
    std::erase(others, columns[key]);
  }
  for (const profile::Row& row : event.rows) {
    const auto value = [&](LineKey key) -> std::string_view {
      return profile.strings[row.key[columns[key]]];
    };
    const std::optional<uint64_t> address = parse_number(value(kAddr));
    if (!address) continue;
    Lines& line = lines[*address / kLineBytes];
    line.first_address = *address - (*address % kLineBytes);
    line.samples += row.samples;
    line.first_event_samples += is_first ? row.samples : 0;
    SpotUse& use = line.spots[{*address % kLineBytes, value(kType), value(kField), value(kOffset),
                               value(kSize)}];
    use.samples += row.samples;
    std::string user;
    for (const size_t key : others)
      user += (user.empty() ? "" : " ") + profile.strings[row.key[key]];
    if (value(kAccess) == profile::kWrites || value(kAccess) == profile::kReadsAndWrites)
      use.writers[user] += row.samples;
    if (value(kAccess) == profile::kReads || value(kAccess) == profile::kReadsAndWrites)
      use.readers[user] += row.samples;
    if (value(kAccess) == profile::kNone) use.readers[user + '?'] += row.samples;
  }
}

// The hottest member's type, and the offset within it at which the line starts.
std::optional<std::pair<std::string_view, int64_t>> part_held(const Lines& line) {
  const Spot* hottest = nullptr;
  for (const auto& [spot, use] : line.spots) {
    if (parse_number(spot.offset) &&
        (hottest == nullptr || use.samples > line.spots.at(*hottest).samples))
      hottest = &spot;
  }
  if (hottest == nullptr) return std::nullopt;
  // Later elements of an array, and later objects, give less.
  int64_t start = INT64_MIN;
  for (const auto& [spot, use] : line.spots) {
    const std::optional<uint64_t> offset = parse_number(spot.offset);
    if (offset && spot.type == hottest->type)
      start = std::max(start, static_cast<int64_t>(*offset - spot.byte));
  }
  return std::pair(hottest->type, start);
}

std::string list_users(const Users& users) {
  std::vector<std::pair<std::string, uint64_t>> sorted(users.begin(), users.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, uint64_t>::second);
  std::string text;
  for (size_t i = 0; i < std::min(sorted.size(), kMostUsers); ++i)
    text += fmt::format("{}{}{}({})", i == 0 ? "" : ", ", sorted[i].first,
                        sorted[i].first.empty() ? "" : " ", formats::grouped(sorted[i].second));
  if (sorted.size() > kMostUsers) text += fmt::format(" and {} more", sorted.size() - kMostUsers);
  return text.empty() ? "-" : printable(text);
}

void print_lines(const Lines& lines, TablePrinter& printer) {
  const std::string_view type = lines.spots.begin()->first.type;
  const bool is_one_type =
      std::ranges::all_of(lines.spots, [&](const auto& each) { return each.first.type == type; });
  printer.blank_line();
  printer.text(
      fmt::format(
          "Cache line {:#x}{}{}: {}", lines.first_address,
          lines.count == 1 ? "" : fmt::format(" and {} like it", formats::grouped(lines.count - 1)),
          is_one_type ? ", " + printable(type) : "", formats::counted(lines.samples, "sample")),
      TablePrinter::Style::kStrong);
  Grid grid{{{"  Byte"},
             {"Offset"},
             {"Size"},
             {"Samples"},
             {"Field", true},
             {"Read by", true},
             {"Written by", true}}};
  if (!is_one_type) grid.columns.insert(grid.columns.begin() + 4, {"Type", true});
  for (const auto& [spot, use] : lines.spots) {
    const auto number = [](std::string_view text) {
      return parse_number(text) ? std::string(text) : "-";
    };
    auto& cells = grid.rows.emplace_back(
        std::vector<std::string>{std::to_string(spot.byte), number(spot.offset), number(spot.size),
                                 formats::grouped(use.samples), printable(spot.field),
                                 list_users(use.readers), list_users(use.writers)});
    if (!is_one_type) cells.insert(cells.begin() + 4, printable(spot.type));
  }
  printer.grid(grid);
}

}  // namespace

bool has_cache_lines(const profile::EventProfile& event) {
  return std::ranges::all_of(
      kLineKeys, [&](std::string_view key) { return std::ranges::count(event.keys, key) > 0; });
}

void print_cache_lines(const profile::Profile& profile, const Layout& layout,
                       TablePrinter& printer) {
  std::map<uint64_t, Lines> by_address;
  uint64_t elsewhere = 0;
  for (bool is_first = true; const profile::EventProfile& event : profile.events) {
    if (!has_cache_lines(event)) continue;
    add_rows(profile, event, std::exchange(is_first, false), by_address);
    for (const profile::Row& row : event.rows) elsewhere += row.samples;
  }
  std::vector<Lines> all;
  std::map<std::pair<std::string_view, int64_t>, size_t> by_part;
  for (auto& [address, line] : by_address) {
    // Further events, such as stores, only add to the lines that the first one has found.
    if (line.first_event_samples == 0) continue;
    const auto part = part_held(line);
    const size_t index = part ? by_part.try_emplace(*part, all.size()).first->second : all.size();
    if (index == all.size()) {
      all.push_back(std::move(line));
    } else {
      all[index].add(line);
    }
  }
  std::ranges::stable_sort(all, std::greater(), &Lines::first_event_samples);
  const size_t shown = std::min(all.size(), std::max<size_t>(layout.rows / 4, 1));
  for (const Lines& lines : std::span(all).first(shown)) {
    print_lines(lines, printer);
    elsewhere -= lines.samples;
  }
  if (elsewhere > 0)
    printer.text(fmt::format("{} in other cache lines, or without an address",
                             formats::counted(elsewhere, "sample")),
                 TablePrinter::Style::kFaint);
}

}  // namespace bpfsamp::render
