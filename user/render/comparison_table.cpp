#include "render/comparison_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <span>

#include "base/text.h"
#include "formats/numbers.h"
#include "profile/functions.h"
#include "render/annotation.h"
#include "render/grids.h"
#include "render/tree_table.h"

namespace bpfsamp::render {
namespace {

// A row of a list of changes.
struct Changed {
  std::vector<std::string> names;
  profile::Change self;
  profile::Change total;  // Of a function.
};

class PairTable {
 public:
  PairTable(const profile::Comparison& comparison, size_t pair, const Layout& layout,
            formats::Sink& sink)
      : comparison_(comparison),
        pair_(pair),
        sides_{&comparison.before(pair), &comparison.after(pair)},
        changes_(comparison.changes[pair]),
        layout_(layout),
        printer_(layout, sink) {}

  void print(const profile::Labels& labels) {
    printer_.blank_line();
    printer_.heading(formats::heading(comparison_, pair_));
    const ReportView::Kind kind = layout_.view->kind;
    if (kind == ReportView::Kind::kAnnotation) return print_annotated(labels);
    if (sides_[1]->has_stack() &&
        (kind == ReportView::Kind::kTree || kind == ReportView::Kind::kCallers)) {
      const auto cells = [this](const profile::TreeNode& node) { return cells_of(node.change); };
      return print_tree(comparison_.both, {comparison_, pair_}, labels, {columns(), cells}, layout_,
                        printer_);
    }
    if (sides_[1]->has_stack()) print_functions(labels);
    if (changes_.keys.size() > 1 || !sides_[1]->has_stack()) print_keys();
    if (!sides_[1]->hist.empty() && sides_[0]->hist == sides_[1]->hist) print_histograms();
  }

 private:
  void print_functions(const profile::Labels& labels) {
    std::vector<Changed> all;
    for (const profile::FunctionChange& function : changes_.functions)
      all.push_back({{labels.texts[function.label]}, function.self, function.total});
    if (layout_.view->in_shares) return print_shares(std::move(all), {{"Function", true}}, true);
    // A caller can change a lot while its own code does not.
    std::vector<Changed> callers;
    for (const Changed& function : all) {
      if (function.total.is_significant() && !function.self.is_significant() &&
          !is_the_whole(function.total))
        callers.push_back({function.names, function.total});
    }
    std::erase_if(
        all, [](const Changed& each) { return each.self.before == 0 && each.self.after == 0; });
    print_absolute(all, {{"Function, by its self weight", true}}, "function", layout_.rows);
    // A change is diluted in each caller further up, so this puts the nearest first.
    std::ranges::stable_sort(callers, std::greater(), [](const Changed& each) {
      return std::pow(each.self.difference(), 2) / (each.self.before + each.self.after);
    });
    if (!callers.empty())
      print_absolute(callers, {{"Caller, with all that it calls", true}}, "caller",
                     layout_.is_brief() ? kBriefRows : layout_.rows);
  }

  // The verdicts on the functions that are listed below.
  void print_annotated(const profile::Labels& labels) {
    std::set<std::string> listed;
    for (const profile::CodeListing& listing : layout_.view->listings)
      listed.insert(frame_label(comparison_.both, listing.function));
    Grid grid{columns()};
    grid.columns.push_back({"Function, with all that it calls", true});
    for (const profile::FunctionChange& function : changes_.functions) {
      if (!listed.contains(labels.texts[function.label])) continue;
      grid.rows.emplace_back(cells_of(function.total))
          .push_back(printable(labels.texts[function.label]));
    }
    if (!grid.rows.empty()) printer_.grid(grid);
  }

  [[nodiscard]] std::vector<Grid::Column> columns() const {
    if (layout_.view->in_shares) return {{"Change"}, {"Base"}, {"New"}};
    return {{"Change"}, {""}, {"Base"}, {"New"}, {"Verdict"}};
  }

  [[nodiscard]] std::vector<std::string> cells_of(const profile::Change& change) const {
    if (layout_.view->in_shares) {
      const auto text = [](double share) {
        return share == 0 ? "-" : fmt::format("{:.1f}%", 100 * share);
      };
      const profile::Change shares = change.share_of(changes_.total);
      const double points = points_of(change);
      return {std::abs(points) < 0.05 ? "0.0" : fmt::format("{:+.1f}", points), text(shares.before),
              text(shares.after)};
    }
    const auto amount = [this](double value) {
      return formats::mean_amount(value, sides_[1]->unit);
    };
    return {(change.difference() > 0 ? "+" : "") + amount(change.difference()),
            formats::relative_change(change), amount(change.before), amount(change.after),
            !change.is_significant()  ? "noise"
            : change.difference() > 0 ? "grew"
                                      : "shrank"};
  }

  // As main and what calls it are.
  [[nodiscard]] bool is_the_whole(const profile::Change& change) const {
    return change.before >= 0.98 * changes_.total.before &&
           change.after >= 0.98 * changes_.total.after;
  }

  void print_keys() {
    const std::vector<size_t> keys = sides_[1]->plain_keys();
    std::vector<Changed> all;
    for (const profile::KeyChange& row : changes_.keys) {
      all.push_back({{}, row.total});
      for (const size_t key : keys)
        all.back().names.push_back(
            formats::key_text(sides_[1]->keys[key], comparison_.both.strings[row.key[key]]));
    }
    std::vector<Grid::Column> names;
    for (const size_t key : keys) names.push_back({printable(sides_[1]->keys[key]), true});
    if (layout_.view->in_shares) return print_shares(std::move(all), names, false);
    print_absolute(all, names, "row", layout_.rows);
  }

  void print_absolute(std::span<const Changed> all, const std::vector<Grid::Column>& names,
                      std::string_view noun, size_t most) {
    const size_t significant =
        std::ranges::count_if(all, [](const Changed& each) { return each.self.is_significant(); });
    const size_t shown =
        std::min({all.size(), most, layout_.is_brief() ? significant + kBriefRows : SIZE_MAX});
    Grid grid{columns()};
    grid.columns.insert(grid.columns.end(), names.begin(), names.end());
    for (const auto& [its_names, change, total] : all.first(shown)) {
      std::vector<std::string>& cells = grid.rows.emplace_back(cells_of(change));
      std::ranges::transform(its_names, std::back_inserter(cells), printable);
    }
    printer_.grid(grid);
    printer_.left_out(all.size() - shown, noun, shown >= significant ? "changes within noise" : "");
  }

  // In percentage points.
  [[nodiscard]] double points_of(const profile::Change& change) const {
    return 100 * change.share_of(changes_.total).difference();
  }

  void print_shares(std::vector<Changed> all, const std::vector<Grid::Column>& names,
                    bool of_functions) {
    std::ranges::stable_sort(all, std::greater(), [this](const Changed& each) {
      return std::pair(std::abs(points_of(each.self)), std::abs(points_of(each.total)));
    });
    size_t shown = std::min(all.size(), layout_.rows);
    const size_t by_self = shown;
    if (of_functions) {
      std::ranges::stable_sort(
          std::span(all).subspan(shown), std::greater(),
          [this](const Changed& each) { return std::abs(points_of(each.total)); });
      shown += std::min(all.size() - shown, layout_.rows / 2);
    }
    Grid grid{{{of_functions ? "  Self" : "Change"}, {"Base"}, {"New"}}};
    if (of_functions) grid.columns.insert(grid.columns.end(), {{"  Total"}, {"Base"}, {"New"}});
    grid.columns.insert(grid.columns.end(), names.begin(), names.end());
    for (const Changed& each : std::span(all).first(shown)) {
      if (grid.rows.size() == by_self) grid.rows.emplace_back();
      std::vector<std::string>& cells = grid.rows.emplace_back(cells_of(each.self));
      if (of_functions) std::ranges::move(cells_of(each.total), std::back_inserter(cells));
      std::ranges::transform(each.names, std::back_inserter(cells), printable);
    }
    printer_.grid(grid);
    printer_.left_out(all.size() - shown, of_functions ? "function" : "row");
  }

  void print_histograms() {
    Grid grid{{{printable(sides_[1]->hist), true}, {"count"}}};
    add_statistic_columns(grid, *sides_[1]);
    for (const size_t side : {0, 1}) {
      const profile::Histogram all = sides_[side]->rows_hist();
      grid.rows.push_back({side == 0 ? "Base" : "New", formats::grouped(all.count())});
      add_statistic_cells(grid.rows.back(), *sides_[side], all);
    }
    printer_.grid(grid);
  }

  static constexpr size_t kBriefRows = 5;

  const profile::Comparison& comparison_;
  const size_t pair_;
  const std::array<const profile::EventProfile*, 2> sides_;
  const profile::EventChanges& changes_;
  const Layout& layout_;
  TablePrinter printer_;
};

}  // namespace

void write_comparison_table(const profile::Comparison& comparison, const Layout& layout,
                            formats::Sink& sink) {
  TablePrinter printer(layout, sink);
  for (const std::string& line : formats::title(comparison, layout.view->in_shares))
    printer.text(line);
  const profile::Labels labels(comparison.both);
  for (size_t pair = 0; pair < comparison.pairs(); ++pair) {
    PairTable(comparison, pair, layout, sink).print(labels);
  }
  if (layout.view->kind == ReportView::Kind::kAnnotation)
    print_annotations(comparison, layout, printer);
}

}  // namespace bpfsamp::render
