#include "profile/comparison_views.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include <fmt/format.h>

#include "profile/labels.h"
#include "profile/reshape.h"

namespace bpfsamp::profile {

Comparison keep_stacks_with(Comparison comparison, const std::vector<bool>& marked) {
  for (size_t index = 0; index < comparison.both.events.size(); ++index) {
    EventProfile& event = comparison.both.events[index];
    std::vector<Row> rows = std::exchange(event.rows, {});
    const std::vector<uint32_t> results = std::exchange(comparison.result_of_row[index], {});
    for (size_t i = 0; i < rows.size(); ++i) {
      if (has_frame(rows[i], marked)) {
        event.rows.push_back(std::move(rows[i]));
        comparison.result_of_row[index].push_back(results[i]);
      } else {
        event.samples.counted -= rows[i].samples;
        event.samples.filtered += rows[i].samples;
      }
    }
    if (event.rows.size() < rows.size())
      event.samples.truncated = count_cut_stacks(comparison.both, event);
  }
  comparison.changes = judge_changes(comparison);
  return comparison;
}

Comparison keep_largest_changes(Comparison comparison, size_t count, bool in_shares) {
  struct Line {
    double difference = 0;
    std::vector<Row*> rows;
  };
  Profile& both = comparison.both;
  const Labels labels(both);
  const OtherRows other(both);
  for (size_t pair = 0; pair < comparison.pairs(); ++pair) {
    std::map<std::vector<uint32_t>, Line> by_name;
    for (const size_t side : {0, 1}) {
      const double divisor = divisor_of(comparison, pair, side, in_shares) * (side == 0 ? -1 : 1);
      for (Row& row : both.events[(2 * pair) + side].rows) {
        std::vector<uint32_t> name = row.key;
        for (const FrameId frame : row.stack) name.push_back(labels.of_frame[frame]);
        Line& line = by_name[std::move(name)];
        line.difference += static_cast<double>(row.total) / divisor;
        line.rows.push_back(&row);
      }
    }
    std::vector<const Line*> lines;
    for (const auto& [name, line] : by_name) lines.push_back(&line);
    std::ranges::stable_sort(lines, std::greater(),
                             [](const Line* line) { return std::abs(line->difference); });
    for (const Line* line : lines | std::views::drop(count)) {
      for (Row* row : line->rows) other.take(comparison.after(pair), *row);
    }
  }
  return comparison;
}

double divisor_of(const Comparison& comparison, size_t pair, size_t side, bool in_shares) {
  if (!in_shares || side == 1) return comparison.sides[side].units;
  const auto before = static_cast<double>(comparison.before(pair).rows_total());
  const auto after = static_cast<double>(comparison.after(pair).rows_total());
  return before == 0 || after == 0 ? comparison.sides[0].units
                                   : comparison.sides[1].units * before / after;
}

Profile divided_sides(const Comparison& comparison, bool in_shares) {
  Profile divided = comparison.both;
  for (size_t index = 0; index < divided.events.size(); ++index) {
    const long double divisor = divisor_of(comparison, index / 2, index % 2, in_shares);
    std::vector<Row>& rows = divided.events[index].rows;
    for (const auto value : {&Row::samples, &Row::total}) {
      long double left_over = 0;
      for (Row& row : rows) {
        left_over += row.*value / divisor;
        row.*value = static_cast<uint64_t>(std::max(std::round(left_over), 0.0L));
        left_over -= row.*value;
      }
    }
    for (Row& row : rows) row.hist = {};
    divided.events[index].samples.counted /= divisor;
    std::erase_if(rows, [](const Row& row) { return row.samples == 0 && row.total == 0; });
  }
  return divided;
}

Profile side_of(const Comparison& comparison, size_t side) {
  Profile sum = comparison.sides[side].description.description();
  sum.strings = comparison.both.strings;
  sum.frames = comparison.both.frames;
  for (size_t pair = 0; pair < comparison.pairs(); ++pair)
    sum.events.push_back(comparison.both.events[(2 * pair) + side]);
  const double units = comparison.sides[side].units;
  if (comparison.per == Per::kRun) {
    sum.runs = units;
  } else {
    sum.duration_ns = static_cast<uint64_t>(units * 1e9) + sum.gaps_ns;
  }
  return sum;
}

std::vector<NamedChange> named_changes(const Comparison& comparison, size_t pair, size_t most) {
  std::vector<NamedChange> changes;
  const auto add = [&](std::string name, const Change& change) {
    if (changes.size() < most && (change.before != 0 || change.after != 0))
      changes.push_back({std::move(name), change});
  };
  const Labels labels(comparison.both);
  for (const FunctionChange& function : comparison.changes[pair].functions)
    add(labels.texts[function.label], function.self);
  if (comparison.after(pair).has_stack()) return changes;
  for (const KeyChange& row : comparison.changes[pair].keys) {
    std::vector<std::string_view> values;
    for (const StringId id : row.key) values.emplace_back(comparison.both.strings[id]);
    add(fmt::to_string(fmt::join(values, ";")), row.total);
  }
  return changes;
}

}  // namespace bpfsamp::profile
