#include "render/summary.h"

#include <algorithm>
#include <span>

#include "base/text.h"
#include "formats/numbers.h"
#include "profile/own_code.h"
#include "render/grids.h"

namespace bpfsamp::render {
namespace {

using profile::HotFunction;

// The function in which all samples of a probe were taken.
std::optional<uint32_t> probed_label(const profile::Profile& profile,
                                     const profile::EventProfile& event,
                                     const profile::Labels& labels) {
  const bool is_probe = event.name.starts_with("uprobe:") ||
                        (event.name.starts_with("mem:") && event.name.ends_with(":x"));
  std::optional<uint32_t> probed;
  for (const profile::Row& row : event.rows) {
    if (!is_probe || row.stack.empty()) return std::nullopt;
    const uint32_t label = labels.of_frame[row.stack[sampled_function(profile, row)]];
    if (labels.texts[label] == profile::kOther) continue;
    if (probed.value_or(label) != label) return std::nullopt;
    probed = label;
  }
  return probed;
}

// With its folder only if every package has a file of that name.
std::string short_path(std::string_view path) {
  constexpr std::string_view kUsualNames[] = {"__init__.py", "index.js", "mod.rs"};
  size_t start = path.rfind('/') + 1;
  if (start > 1 && std::ranges::count(kUsualNames, path.substr(start)) > 0)
    start = path.rfind('/', start - 2) + 1;
  return printable(path.substr(start));
}

class Summary {
 public:
  Summary(const profile::Profile& profile, const profile::EventProfile& event,
          const profile::Labels& labels, const Layout& layout, TablePrinter& printer)
      : profile_(profile),
        event_(event),
        labels_(labels),
        layout_(layout),
        printer_(printer),
        whole_(event.rows_total()) {}

  void print(size_t room) {
    const size_t fewest_own = event_.hist.empty() ? 5 : 2;  // A histogram needs its room.
    constexpr size_t kMostForeign = 6;
    const std::optional<uint32_t> probed = probed_label(profile_, event_, labels_);
    const profile::HotFunctions hot =
        find_hot_functions(profile_, event_, labels_, probed.has_value());
    const uint64_t own_total = total_of(hot.own);
    const size_t foreign =
        worth_showing(hot.foreign, own_total / 100,
                      std::min(room / (hot.elsewhere.empty() ? 5 : 8), kMostForeign));
    // Each list has an empty line and titles, and two of them also say what they left out.
    const auto left = [&](size_t rows, size_t fewest) {
      const size_t taken =
          rows + 3 + (foreign > 0 ? foreign + 2 : 0) + (hot.elsewhere.empty() ? 0 : 3);
      return std::max(room, taken + fewest) - taken;
    };
    const size_t own = worth_showing(hot.own, own_total / 200,
                                     left(std::min(hot.elsewhere.size(), room / 8), fewest_own));
    const size_t elsewhere = worth_showing(hot.elsewhere, whole_ / 200, left(own, 1));
    print_functions(hot.own, std::min(std::max<size_t>(own, 1), hot.own.size()),
                    probed ? "Caller of " + printable(labels_.texts[*probed]) : "Function",
                    probed.has_value());
    if (foreign > 0) print_foreign(std::span(hot.foreign).first(foreign));
    if (elsewhere > 0) print_functions(hot.elsewhere, elsewhere, "Outside your code", false);
  }

 private:
  static uint64_t total_of(std::span<const HotFunction> functions) {
    uint64_t total = 0;
    for (const HotFunction& function : functions) total += function.total;
    return total;
  }

  [[nodiscard]] size_t worth_showing(std::span<const HotFunction> all, uint64_t least,
                                     size_t room) const {
    if (!layout_.is_brief()) return std::min(all.size(), layout_.rows);
    const size_t heavy = std::ranges::count_if(
        all, [least](const HotFunction& each) { return each.total >= least; });
    return std::min({heavy, room, layout_.rows});
  }

  [[nodiscard]] std::string name_of(const HotFunction& function) const {
    return printable(labels_.texts[labels_.of_frame[function.frame]])
        .append(profile_.frames[function.frame].inlined ? profile::kInlinedSuffix : "");
  }

  [[nodiscard]] std::string place_of(const HotFunction& function) const {
    const profile::Frame& frame = profile_.frames[function.frame];
    if (frame.source == 0) return module_of(function);
    return short_path(profile_.strings[frame.source]) +
           (frame.line == 0 ? "" : fmt::format(":{}", frame.line));
  }

  [[nodiscard]] std::string module_of(const HotFunction& function) const {
    const profile::Frame& frame = profile_.frames[function.frame];
    return short_path(
        profile_.strings[frame.runtime != 0 && frame.source != 0 ? frame.source : frame.module]);
  }

  [[nodiscard]] std::string caller_of(const HotFunction& function) const {
    if (!function.caller) return "-";
    const long double share = 100.0L * function.caller_total / function.total;
    return printable(labels_.texts[*function.caller]) +
           (share < 95 ? fmt::format(" ({:.0f}%)", share) : "");
  }

  // A script does its work in its runtime's code, and a wait in the kernel's.
  [[nodiscard]] bool has_telling_self(std::span<const HotFunction> functions) const {
    const auto is_script = [this](const HotFunction& each) {
      return profile_.frames[each.frame].runtime != 0;
    };
    return !event_.is_of_waits() && std::ranges::none_of(functions, is_script) &&
           std::ranges::any_of(functions, &HotFunction::self);
  }

  void print_functions(std::span<const HotFunction> all, size_t shown, const std::string& title,
                       bool are_callers) {
    const bool shows_self = !are_callers && has_telling_self(all.first(shown));
    const bool shows_samples = !event_.is_of_waits();
    const bool shows_total = event_.is_weighted();
    const bool shows_state = std::ranges::any_of(all, &HotFunction::state);
    Grid grid{{{" Share"}}};
    if (shows_self) grid.columns.push_back({" Self"});
    if (shows_samples) grid.columns.push_back({"Samples"});
    if (shows_total) grid.columns.push_back({total_title(event_)});
    add_statistic_columns(grid, event_);
    if (shows_state) grid.columns.push_back({"State", true});
    grid.columns.insert(
        grid.columns.end(),
        {{title, true}, {"Where", true}, {are_callers ? "Its main caller" : "Main caller", true}});
    for (const HotFunction& function : all.first(shown)) {
      std::vector<std::string>& cells =
          grid.rows.emplace_back(1, formats::percent(function.total, whole_));
      if (shows_self) cells.push_back(formats::percent(function.self, whole_));
      if (shows_samples) cells.push_back(formats::grouped(function.samples));
      if (shows_total) cells.push_back(formats::amount(function.total, event_.unit));
      add_statistic_cells(cells, event_, function.hist);
      if (shows_state) cells.push_back(printable(profile_.strings[function.state]));
      cells.insert(cells.end(), {name_of(function), place_of(function), caller_of(function)});
    }
    printer_.grid(grid);
    printer_.left_out(all.size() - shown, shows_state ? "row" : "function",
                      formats::percent(total_of(all.subspan(shown)), whole_));
  }

  void print_foreign(std::span<const HotFunction> shown) {
    Grid grid{{{" Share"},
               {"Of that, in library or kernel", true},
               {"Module", true},
               {"Mainly for", true}}};
    for (const HotFunction& function : shown) {
      grid.rows.push_back({formats::percent(function.total, whole_), name_of(function),
                           module_of(function), caller_of(function)});
    }
    printer_.grid(grid);
  }

  const profile::Profile& profile_;
  const profile::EventProfile& event_;
  const profile::Labels& labels_;
  const Layout& layout_;
  TablePrinter& printer_;
  const uint64_t whole_;
};

}  // namespace

void print_summary(const profile::Profile& profile, const profile::EventProfile& event,
                   const profile::Labels& labels, const Layout& layout, size_t room,
                   TablePrinter& printer) {
  Summary(profile, event, labels, layout, printer).print(room);
}

}  // namespace bpfsamp::render
