#include "render/annotation.h"

#include <algorithm>
#include <set>
#include <span>

#include <fmt/format.h>

#include "base/text.h"
#include "formats/json.h"
#include "formats/numbers.h"
#include "profile/labels.h"

namespace bpfsamp::render {
namespace {

using profile::ListingWeights;

// An event, or one side of it.
struct WeightColumn {
  const profile::EventProfile* event;
  std::string name;
  uint64_t whole;
  std::optional<double> divisor;  // If set, weights are shown divided by it, and not as shares.

  [[nodiscard]] std::string text(uint64_t weight) const {
    if (!divisor) return formats::percent(weight, whole);
    return formats::mean_amount(static_cast<double>(weight) / *divisor, event->unit);
  }
};
using WeightColumns = std::vector<WeightColumn>;

constexpr std::array kSideNames = {"base", "new"};

WeightColumns columns_of(const profile::Profile& profile) {
  WeightColumns columns;
  for (const profile::EventProfile& event : profile.events)
    columns.push_back({&event, event.name, event.rows_total()});
  return columns;
}

WeightColumns columns_of(const profile::Comparison& comparison, std::array<bool, 2> has_side,
                         bool in_shares) {
  WeightColumns columns;
  for (size_t index = 0; index < comparison.both.events.size(); ++index) {
    const profile::EventProfile& event = comparison.both.events[index];
    const size_t side = index % 2;
    if (!has_side[side]) continue;
    columns.push_back({&event, (comparison.pairs() > 1 ? event.name + ' ' : "") + kSideNames[side],
                       event.rows_total(),
                       in_shares ? std::nullopt : std::optional(comparison.sides[side].units)});
  }
  return columns;
}

// A listing with its weights in each column.
struct Annotation {
  Annotation(const profile::Profile& profile, const WeightColumns& columns,
             const profile::CodeListing& listing)
      : lines(listing.lines), instructions(listing.instructions) {
    std::set<uint64_t> unlisted;
    for (const WeightColumn& column : columns) {
      const ListingWeights& own =
          weights.emplace_back(weigh_listing(profile, *column.event, listing));
      for (const auto& [line, weight] : own.lines) lines.try_emplace(line);
      for (const auto& [offset, weight] : own.instructions) unlisted.insert(offset);
    }
    for (const Instruction& instruction : instructions) unlisted.erase(instruction.offset);
    for (const uint64_t offset : unlisted)
      instructions.push_back({offset, fmt::format("file+{:#x}", offset)});
    std::ranges::stable_sort(instructions, {}, &Instruction::offset);
  }

  using Instruction = profile::CodeListing::Instruction;
  std::map<uint32_t, std::string> lines;  // With those that have samples and no text.
  std::vector<Instruction> instructions;  // Likewise.
  std::vector<ListingWeights> weights;
};

template <typename Key, typename Value>
Value weight_at(const std::map<Key, Value>& weights, Key key) {
  const auto found = weights.find(key);
  return found == weights.end() ? Value{} : found->second;
}

// Of a long listing, a brief report shows only the surroundings of the rows that have a share.
void drop_cold_rows(Grid& grid, size_t share_columns, const Layout& layout) {
  constexpr size_t kShortListing = 60;
  constexpr size_t kContext = 3;
  if (layout.rows == SIZE_MAX || grid.rows.size() <= kShortListing) return;
  std::vector<bool> is_kept(grid.rows.size());
  for (size_t i = 0; i < grid.rows.size(); ++i) {
    const auto shares = std::span(grid.rows[i]).first(share_columns);
    if (std::ranges::all_of(shares, &std::string::empty)) continue;
    for (size_t near = i - std::min(i, kContext); near < std::min(i + kContext + 1, is_kept.size());
         ++near)
      is_kept[near] = true;
  }
  auto all = std::exchange(grid.rows, {});
  for (size_t i = 0; i < all.size(); ++i) {
    if (is_kept[i]) {
      grid.rows.push_back(std::move(all[i]));
    } else if (i == 0 || is_kept[i - 1]) {
      grid.rows.emplace_back(grid.columns.size()).back() = "…";
    }
  }
}

class AnnotationTable {
 public:
  AnnotationTable(const profile::Profile& profile, const WeightColumns& columns,
                  const profile::CodeListing& listing, const Layout& layout, TablePrinter& printer)
      : profile_(profile),
        columns_(columns),
        listing_(listing),
        annotation_(profile, columns, listing),
        layout_(layout),
        printer_(printer) {}

  void print() {
    printer_.blank_line();
    printer_.text(printable(fmt::format("{} in {}", frame_label(profile_, listing_.function),
                                        profile_.strings[listing_.function.module])),
                  TablePrinter::Style::kStrong);
    for (size_t event = 0; event < columns_.size(); ++event) {
      const ListingWeights& weights = annotation_.weights[event];
      printer_.text(fmt::format("{}: {} self, {} with its calls", printable(columns_[event].name),
                                columns_[event].text(weights.all.self),
                                columns_[event].text(weights.all.total)));
      if (weights.without_instruction > 0 && !annotation_.instructions.empty())
        printer_.text(columns_[event].text(weights.without_instruction) +
                          " were saved without their instruction",
                      TablePrinter::Style::kWarning);
    }
    for (const std::string& problem : listing_.problems)
      printer_.text(printable(problem), TablePrinter::Style::kWarning);
    if (!listing_.source.empty()) print_lines();
    if (!annotation_.instructions.empty()) print_instructions();
  }

 private:
  [[nodiscard]] std::string title(size_t event, std::string_view what) const {
    return profile_.events.size() == 1
               ? fmt::format("{:>6}", what)
               : printable(fmt::format("{} {}", columns_[event].name, lower_case(what)));
  }

  [[nodiscard]] std::string share(uint64_t weight, size_t event) const {
    return weight == 0 ? "" : columns_[event].text(weight);
  }

  void print_lines() {
    const auto makes_calls = [this](size_t event) {
      return annotation_.weights[event].all.total != annotation_.weights[event].all.self;
    };
    Grid grid;
    for (size_t event = 0; event < columns_.size(); ++event) {
      grid.columns.push_back({title(event, "Self")});
      if (makes_calls(event)) grid.columns.push_back({title(event, "Total")});
    }
    const size_t share_columns = grid.columns.size();
    grid.columns.insert(grid.columns.end(), {{"Line"}, {printable(listing_.source), true, true}});
    for (const auto& [number, text] : annotation_.lines) {
      std::vector<std::string>& cells = grid.rows.emplace_back();
      for (size_t event = 0; event < columns_.size(); ++event) {
        const ListingWeights::Weight weight = weight_at(annotation_.weights[event].lines, number);
        cells.push_back(share(weight.self, event));
        if (makes_calls(event)) cells.push_back(share(weight.total, event));
      }
      cells.insert(cells.end(), {number == 0 ? "-" : std::to_string(number),
                                 number == 0 ? "[no line of this file]" : printable(text)});
    }
    drop_cold_rows(grid, share_columns, layout_);
    printer_.grid(grid);
  }

  void print_instructions() {
    Grid grid;
    for (size_t event = 0; event < columns_.size(); ++event)
      grid.columns.push_back({title(event, "Self")});
    grid.columns.insert(grid.columns.end(),
                        {{"Line"}, {"Offset", true}, {"Instruction", true, true}});
    for (const auto& instruction : annotation_.instructions) {
      std::vector<std::string>& cells = grid.rows.emplace_back();
      for (size_t event = 0; event < columns_.size(); ++event)
        cells.push_back(
            share(weight_at(annotation_.weights[event].instructions, instruction.offset), event));
      cells.insert(cells.end(), {instruction.line == 0 ? "" : std::to_string(instruction.line),
                                 printable(instruction.place), printable(instruction.text)});
    }
    drop_cold_rows(grid, columns_.size(), layout_);
    if (grid.rows.size() > 1 || annotation_.instructions.size() == 1) printer_.grid(grid);
  }

  const profile::Profile& profile_;
  const WeightColumns& columns_;
  const profile::CodeListing& listing_;
  const Annotation annotation_;
  const Layout& layout_;
  TablePrinter& printer_;
};

// `side` is empty, or a member with its comma.
std::string annotation_json(const profile::Profile& profile, const WeightColumns& columns,
                            const profile::CodeListing& listing, std::string_view side) {
  using formats::json_string;
  const Annotation annotation(profile, columns, listing);
  const auto by_event = [&](const auto& weigh) {
    std::vector<std::string> weights;
    for (size_t i = 0; i < columns.size(); ++i) {
      const uint64_t weight = weigh(annotation.weights[i]);
      const std::optional<double>& divisor = columns[i].divisor;
      weights.push_back(divisor ? fmt::to_string(static_cast<double>(weight) / *divisor)
                                : fmt::to_string(weight));
    }
    return fmt::format("[{}]", fmt::join(weights, ","));
  };
  std::vector<std::string> problems;
  for (const std::string& problem : listing.problems) problems.push_back(json_string(problem));
  std::vector<std::string> lines;
  for (const auto& line : annotation.lines) {
    lines.push_back(fmt::format(
        "\n    {{\"line\": {}, \"text\": {}, \"self\": {}, \"total\": {}}}", line.first,
        json_string(line.second),
        by_event([&](const ListingWeights& all) { return weight_at(all.lines, line.first).self; }),
        by_event(
            [&](const ListingWeights& all) { return weight_at(all.lines, line.first).total; })));
  }
  std::vector<std::string> instructions;
  for (const auto& each : annotation.instructions) {
    instructions.push_back(fmt::format(
        "\n    {{\"offset\": \"{:#x}\", \"place\": {}, \"line\": {}, \"text\": {}, \"self\": {}}}",
        each.offset, json_string(each.place), each.line, json_string(each.text),
        by_event(
            [&](const ListingWeights& all) { return weight_at(all.instructions, each.offset); })));
  }
  return fmt::format(
      "\n  {{{}\"function\": {}, \"module\": {}, \"source\": {}, \"problems\": [{}], \"lines\": "
      "[{}], \"instructions\": [{}]}}",
      side, json_string(frame_label(profile, listing.function)),
      json_string(profile.strings[listing.function.module]), json_string(listing.source),
      fmt::join(problems, ", "), fmt::join(lines, ","), fmt::join(instructions, ","));
}

std::string annotations_member(const std::vector<std::string>& all) {
  return fmt::format("\n \"annotations\": [{}],", fmt::join(all, ","));
}

}  // namespace

void print_annotations(const profile::Profile& profile, const Layout& layout,
                       TablePrinter& printer) {
  for (const profile::CodeListing& listing : layout.view->listings)
    AnnotationTable(profile, columns_of(profile), listing, layout, printer).print();
}

void print_annotations(const profile::Comparison& comparison, const Layout& layout,
                       TablePrinter& printer) {
  for (const profile::CodeListing& listing : layout.view->listings) {
    const WeightColumns columns =
        columns_of(comparison, listing.is_of_side, layout.view->in_shares);
    AnnotationTable(comparison.both, columns, listing, layout, printer).print();
  }
}

std::string annotations_json(const profile::Profile& profile, const ReportView& view) {
  if (view.kind != ReportView::Kind::kAnnotation) return "";
  std::vector<std::string> all;
  for (const profile::CodeListing& listing : view.listings)
    all.push_back(annotation_json(profile, columns_of(profile), listing, ""));
  return annotations_member(all);
}

std::string annotations_json(const profile::Comparison& comparison, const ReportView& view) {
  if (view.kind != ReportView::Kind::kAnnotation) return "";
  std::vector<std::string> all;
  for (const profile::CodeListing& listing : view.listings) {
    for (const size_t side : {0, 1}) {
      if (!listing.is_of_side[side]) continue;
      all.push_back(annotation_json(comparison.both,
                                    columns_of(comparison, {side == 0, side == 1}, false), listing,
                                    fmt::format(R"("side": "{}", )", kSideNames[side])));
    }
  }
  return annotations_member(all);
}

}  // namespace bpfsamp::render
