#include "cli/report_command.h"

#include <charconv>
#include <cmath>
#include <memory>

#include "annotate/annotate.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/output_options.h"
#include "cli/sampling_options.h"
#include "formats/numbers.h"
#include "profile/comparison.h"
#include "report/inputs.h"
#include "report/selection.h"
#include "top/browse.h"

namespace bpfsamp::cli {
namespace {

constexpr int kGrewStatus = 3;

struct ReportOptions {
  std::vector<std::string> files;
  report::Selection selection;
  std::string time;
  bool flat = false;
  bool tree = false;
  std::string callers;
  std::string annotate;
  bool browse = false;
  std::string rows;
  std::vector<std::string> bases;
  std::string per;
  bool shares = false;
  std::string fail_above;
  OutputOptions output;
};

Result<render::ReportView> parse_view(const ReportOptions& typed) {
  using Kind = render::ReportView::Kind;
  const bool compares = !typed.bases.empty();
  if (typed.flat + typed.tree + !typed.callers.empty() + !typed.annotate.empty() + typed.browse >
      1) {
    return mistake("--flat, --tree, --callers, --annotate and --browse each choose the view",
                   "give one of them; --focus narrows any");
  }
  if (compares && typed.browse)
    return mistake("--browse shows one result",
                   "step through a comparison in a page: -o FILE.html");
  if (!compares && (typed.shares || !typed.per.empty() || !typed.fail_above.empty()))
    return mistake("--shares, --per and --fail-above are about a comparison", "add --base FILE");
  if (typed.browse && (!typed.output.files.empty() || !typed.output.format.empty()))
    return mistake("--browse writes nothing", "leave out -o and --format");
  render::ReportView view{.kind = typed.flat                ? Kind::kFlat
                                  : typed.tree              ? Kind::kTree
                                  : !typed.callers.empty()  ? Kind::kCallers
                                  : !typed.annotate.empty() ? Kind::kAnnotation
                                                            : Kind::kSummary,
                          .function = typed.callers + typed.annotate,
                          .in_shares = typed.shares};
  if (!typed.rows.empty()) view.rows = TRY(count_option("-n", typed.rows, INT32_MAX));
  return view;
}

Result<std::optional<profile::Per>> parse_per(const std::string& typed) {
  const std::string word = lower_case(trim(typed));
  if (word.empty()) return std::nullopt;
  if (word == "run" || word == "second")
    return word == "run" ? profile::Per::kRun : profile::Per::kSecond;
  return mistake(fmt::format("--per {} is neither run nor second", typed));
}

Result<std::optional<double>> parse_percent(const std::string& typed) {
  if (typed.empty()) return std::nullopt;
  std::string_view text = trim(typed);
  if (text.ends_with('%')) text = trim(text.substr(0, text.size() - 1));
  double percent = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), percent, std::chars_format::fixed);
  if (error == std::errc() && end == text.end() && percent >= 0 && std::isfinite(percent))
    return percent;
  return mistake(fmt::format("--fail-above {} is not a percentage", typed),
                 "write it like 5 or 2.5");
}

// Each is a repetition, so offsets count from its own start.
Result<std::vector<profile::Profile>> load_side(const std::vector<std::string>& paths,
                                                const ReportOptions& typed) {
  std::vector<profile::Profile> results = TRY(report::load_repetitions(paths, typed.time));
  for (profile::Profile& result : results) result = TRY(typed.selection.apply(std::move(result)));
  return results;
}

// Fails if the view would be empty. `result` is `profile`, or the comparison that holds it.
Status complete_view(const auto& result, const profile::Profile& profile,
                     render::ReportView& view) {
  using Kind = render::ReportView::Kind;
  constexpr size_t kUsualListings = 10;
  if (view.kind == Kind::kTree || !view.function.empty())
    TRY(report::require_function(profile, view.kind == Kind::kTree ? "*" : view.function));
  if (view.kind == Kind::kAnnotation)
    view.listings =
        annotate::list_matching(result, view.function, view.rows.value_or(kUsualListings));
  return {};
}

Result<int> compare(const ReportOptions& typed, render::ReportView view,
                    output::Destinations& destinations) {
  const std::optional<profile::Per> per = TRY(parse_per(typed.per));
  const std::optional<double> limit = TRY(parse_percent(typed.fail_above));
  std::vector<profile::Profile> base = TRY(load_side(typed.bases, typed));
  std::vector<profile::Profile> newer = TRY(load_side(typed.files, typed));
  const profile::Comparison comparison =
      TRY(profile::compare(std::move(base), std::move(newer), per));
  TRY(complete_view(comparison, comparison.both, view));
  TRY(destinations.write_comparison(comparison, view));
  int status = 0;
  for (size_t pair = 0; limit && pair < comparison.pairs(); ++pair) {
    const profile::EventChanges& changes = comparison.changes[pair];
    const std::string& name = comparison.after(pair).name;
    const std::string change = formats::relative_change(changes.total);
    // A gate must not pass because nothing was measured.
    if (changes.total.before == 0 && changes.total.after == 0 && comparison.pairs() == 1)
      return failure(fmt::format("--fail-above has no samples of {} to judge", name),
                     "check the filters and the recordings");
    if (changes.grew_above(*limit)) {
      log::warning(fmt::format("{}: the total is {}, which is above {}% and beyond noise", name,
                               change, *limit));
      status = kGrewStatus;
    } else if (changes.total.difference() > changes.total.before * *limit / 100) {
      log::note(fmt::format("{}: the total is {}, but within noise; more or longer runs would tell",
                            name, change));
    }
  }
  return status;
}

Result<int> answer(const ReportOptions& typed) {
  if (typed.files.empty()) {
    return mistake("no file to report", "name a .json or .pb.gz file that `run -o` saved");
  }
  render::ReportView view = TRY(parse_view(typed));
  output::Destinations destinations = TRY(typed.output.open());
  if (!typed.bases.empty()) return compare(typed, view, destinations);

  std::vector<profile::Profile> results = TRY(report::load_results(typed.files, typed.time));
  profile::Profile profile = TRY(report::merge_results(std::move(results)));
  for (const auto* globs : {&typed.selection.focus, &typed.selection.ignore}) {
    for (const std::string& glob : *globs) {
      if (const Status found = report::require_function(profile, glob);
          !found && !profile.frames.empty())
        log::warning(fmt::format("{}; {}", found.error().cause, found.error().fix));
    }
  }
  profile = TRY(typed.selection.apply(std::move(profile)));
  TRY(complete_view(profile, profile, view));
  TRY(typed.browse ? top::browse(std::move(profile))
                   : destinations.write(profile, std::move(view)));
  return 0;
}

}  // namespace

Command report_command() {
  auto typed = std::make_shared<ReportOptions>();
  const std::string select = "Selection";
  const std::string view = "View";
  const std::string comparison = "Comparison";
  report::Selection& selection = typed->selection;
  Command command{
      .name = "report",
      .summary = "Slice, annotate, merge or compare saved results, without privileges",
      .options =
          {{"files", "FILE...",
            "Saved results, other tools' pprof or folded stacks, or folders; - is stdin", "",
            &typed->files},
           {"--time", "A..B", "Only this time: 2s..2.5s, -10m.., 03:10..03:15 or ISO 8601", select,
            &typed->time},
           {"-e,--event", "EVENT", "Only this event; repeatable", select, &selection.events},
           {"--filter", "EXPR", "Only the rows for which this holds", select, &selection.filters},
           {"--focus", "GLOB", "Only the stacks with such a function; repeatable", select,
            &selection.focus},
           {"--ignore", "GLOB", "All but the stacks with such a function; repeatable", select,
            &selection.ignore},
           {"--by", "EXPR,...", "Regroup by saved keys, or by tid, sym, symoff, srcline, dso...",
            select, &selection.by},
           {"--flat", "", "Every function, with its self and total weight", view, &typed->flat},
           {"--tree", "", "The call tree", view, &typed->tree},
           {"--callers", "GLOB", "Who calls a function", view, &typed->callers},
           {"--annotate", "GLOB", "A function's source lines and instructions", view,
            &typed->annotate},
           {"--browse", "", "Step through it in the terminal, as in top", view, &typed->browse},
           {"-n,--rows", "ROWS", "The length of a list", view, &typed->rows},
           {"--base", "FILE", "Compare with this earlier result; repeat it for repeated runs",
            comparison, &typed->bases},
           {"--per", "run|second",
            "What figures are for (default: a run of a command, else a second)", comparison,
            &typed->per},
           {"--shares", "", "Compare shares instead of absolute figures", comparison,
            &typed->shares},
           {"--fail-above", "PERCENT", "Exit with 3 if the total grew by more, beyond noise",
            comparison, &typed->fail_above}},
      .examples = {"bpfsamp report saved.json -o flame.html",
                   "bpfsamp report saved.json --time 2s..2.5s --focus parse --tree",
                   "bpfsamp report saved.json --annotate parse",
                   "bpfsamp report /var/lib/bpfsamp --time 03:10..03:15 -o night.html",
                   "bpfsamp report new.json --base old.json --fail-above 5"},
      .run = [typed] { return answer(*typed); }};
  for (Option& option : typed->output.describe()) command.options.push_back(std::move(option));
  return command;
}

}  // namespace bpfsamp::cli
