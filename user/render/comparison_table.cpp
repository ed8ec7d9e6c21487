#include "render/comparison_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/text.h"
#include "formats/numbers.h"
#include "profile/functions.h"
#include "render/grids.h"

namespace bpfsamp::render {
namespace {

using BeforeAndAfter = std::array<uint64_t, 2>;

class PairTable {
 public:
  PairTable(const profile::Comparison& comparison, size_t pair, const Layout& layout,
            formats::Sink& sink)
      : profile_(comparison.both),
        sides_{&comparison.before(pair), &comparison.after(pair)},
        wholes_{sides_[0]->rows_total(), sides_[1]->rows_total()},
        layout_(layout),
        printer_(layout, sink) {}

  void print(const profile::Labels& labels) {
    printer_.blank_line();
    printer_.heading(formats::heading(*sides_[0], *sides_[1]));
    if (!sides_[1]->plain_keys().empty()) print_keys();
    if (sides_[1]->has_stack()) print_functions(labels);
    if (!sides_[1]->hist.empty() && sides_[0]->hist == sides_[1]->hist) print_histograms();
  }

 private:
  struct Change {
    std::vector<std::string_view> names;
    BeforeAndAfter self{};
    BeforeAndAfter total{};
  };

  // In percentage points.
  [[nodiscard]] double change_of(const BeforeAndAfter& weights) const {
    const auto share = [&](size_t side) {
      return wholes_[side] == 0 ? 0 : 100.0L * weights[side] / wholes_[side];
    };
    return static_cast<double>(share(1) - share(0));
  }

  void add_cells(std::vector<std::string>& cells, const BeforeAndAfter& weights) const {
    const double change = change_of(weights);
    cells.push_back(std::abs(change) < 0.05 ? "0.0" : fmt::format("{:+.1f}", change));
    for (const size_t side : {0, 1}) {
      cells.push_back(weights[side] == 0 ? "-" : formats::percent(weights[side], wholes_[side]));
    }
  }

  template <typename Key>
  void print_changes(Grid grid, const std::map<Key, Change>& changes, bool of_functions) {
    std::vector<const Change*> order;
    for (const auto& [key, change] : changes) order.push_back(&change);
    std::ranges::stable_sort(order, std::greater(), [&](const Change* change) {
      return std::pair(std::abs(change_of(change->self)), std::abs(change_of(change->total)));
    });
    size_t shown = std::min(order.size(), layout_.rows);
    const size_t by_self = shown;
    if (of_functions) {  // A caller can change a lot while its own code does not.
      const auto total_change = [&](const Change* c) { return std::abs(change_of(c->total)); };
      std::ranges::stable_sort(std::span(order).subspan(shown), std::greater(), total_change);
      shown += std::min(order.size() - shown, layout_.rows / 2);
    }
    for (const Change* change : std::span(order).first(shown)) {
      if (grid.rows.size() == by_self) grid.rows.emplace_back();
      std::vector<std::string>& cells = grid.rows.emplace_back();
      add_cells(cells, change->self);
      if (of_functions) add_cells(cells, change->total);
      for (const std::string_view name : change->names) cells.push_back(printable(name));
    }
    printer_.grid(grid);
    printer_.left_out(order.size() - shown, of_functions ? "function" : "row");
  }

  void print_keys() {
    const std::vector<size_t> keys = sides_[1]->plain_keys();
    std::map<std::vector<profile::StringId>, Change> changes;
    for (const size_t side : {0, 1}) {
      for (const profile::RowGroup& group : group_by_plain_keys(*sides_[side])) {
        Change& change = changes[group.first().key];
        change.self[side] = group.total;
        change.names.clear();
        for (const size_t key : keys)
          change.names.emplace_back(profile_.strings[group.first().key[key]]);
      }
    }
    Grid grid{{{"Change"}, {"Base"}, {"New"}}};
    for (const size_t key : keys) grid.columns.push_back({printable(sides_[1]->keys[key]), true});
    print_changes(grid, changes, false);
  }

  // By name alone, since two builds of a program rarely have one path.
  void print_functions(const profile::Labels& labels) {
    std::map<uint32_t, Change> changes;
    for (const size_t side : {0, 1}) {
      for (const profile::FunctionWeight& function :
           weigh_functions(profile_, *sides_[side], labels, profile::Modules::kTogether)) {
        Change& change = changes[function.label];
        change.names = {labels.texts[function.label]};
        change.self[side] = function.self;
        change.total[side] = function.total;
      }
    }
    print_changes(
        {{{"  Self"}, {"Base"}, {"New"}, {"  Total"}, {"Base"}, {"New"}, {"Function", true}}},
        changes, true);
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

  const profile::Profile& profile_;
  const std::array<const profile::EventProfile*, 2> sides_;
  const BeforeAndAfter wholes_;
  const Layout& layout_;
  TablePrinter printer_;
};

}  // namespace

void write_comparison_table(const profile::Comparison& comparison, const Layout& layout,
                            formats::Sink& sink) {
  TablePrinter printer(layout, sink);
  for (const std::string& line : formats::title(comparison)) printer.text(line);
  const profile::Labels labels(comparison.both);
  for (size_t pair = 0; pair < comparison.pairs(); ++pair) {
    PairTable(comparison, pair, layout, sink).print(labels);
  }
}

}  // namespace bpfsamp::render
