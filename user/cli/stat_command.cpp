#include "cli/stat_command.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "base/time.h"
#include "cli/output_options.h"
#include "cli/target.h"
#include "metrics/evaluate.h"
#include "profile/sum.h"
#include "sampler/counter.h"
#include "sampler/windows.h"

namespace bpfsamp::cli {
namespace {

struct StatOptions {
  SamplingOptions counting;
  TargetOptions target;
  OutputOptions output;
  std::string interval;
};

Result<std::chrono::nanoseconds> parse_interval(const std::string& text) {
  constexpr std::chrono::milliseconds kShortest{10};
  if (parse_number(text).value_or(0) >= 10) {
    return mistake(fmt::format("-I {} has no unit, and perf would read it as milliseconds", text),
                   fmt::format("write {0}ms or {0}s", trim(text)));
  }
  const std::chrono::nanoseconds interval = TRY(parse_duration(text));
  if (interval < kShortest) return mistake("-I is below the limit of 10ms");
  return interval;
}

// Adds windows up, and reports them at intervals and at the end.
class CountReport {
 public:
  static Result<CountReport> open(const StatOptions& typed, size_t max_keys) {
    CountReport report(max_keys);
    const OutputOptions& output = typed.output;
    if (typed.interval.empty()) {
      report.at_end_.emplace(TRY(output.open()));
      return report;
    }
    report.interval = TRY(parse_interval(typed.interval));
    report.at_intervals_.emplace(TRY(output::Destinations::open({}, output.format)));
    if (!output.files.empty())
      report.at_end_.emplace(TRY(output::Destinations::open(output.files, "")));
    return report;
  }

  [[nodiscard]] bool needs_clean_stdout() const {
    return (at_intervals_ ? at_intervals_ : at_end_)->needs_clean_stdout();
  }

  void add(profile::Profile window) {
    if (at_intervals_ && at_end_) all_.add(window);
    (at_intervals_ ? recent_ : all_).add(std::move(window));
  }

  Status write_interval(const metrics::Selection& metrics) {
    return write(at_intervals_, std::exchange(recent_, profile::Sum(max_keys_)), metrics, 0);
  }
  Status write_all(const metrics::Selection& metrics, uint64_t runs) {
    return write(at_end_, std::move(all_), metrics, runs);
  }

  std::optional<std::chrono::nanoseconds> interval;

 private:
  explicit CountReport(size_t max_keys) : max_keys_(max_keys) {}

  static Status write(std::optional<output::Destinations>& to, profile::Sum sum,
                      const metrics::Selection& metrics, uint64_t runs) {
    profile::Profile profile = std::move(sum).finish();
    profile.runs = runs;
    if (!to || profile.events.empty()) return {};
    metrics::evaluate(metrics, profile);
    return to->write(profile);
  }

  size_t max_keys_;
  std::optional<output::Destinations> at_intervals_;
  std::optional<output::Destinations> at_end_;
  profile::Sum recent_{max_keys_};
  profile::Sum all_{max_keys_};
};

Status count_until_end(sampler::Counter& counter, Target& target, CountReport& report) {
  using std::chrono::steady_clock;
  // Longer windows give better estimates where counters take turns.
  constexpr std::chrono::minutes kLongestWindow{10};
  Status written;
  uint64_t closing_window = UINT64_MAX;
  sampler::Windows windows(counter, kLongestWindow, [&](sampler::Windows::Window window) {
    window.profile.scope = valid_utf8(target.describe(window.profile.scope));
    report.add(std::move(window.profile));
    if (window.number == closing_window && written)
      written = report.write_interval(counter.metrics());
  });
  const std::chrono::nanoseconds step = report.interval.value_or(kLongestWindow);
  for (auto due = steady_clock::now() + step;
       written &&
       !target.wait(
           std::max(std::chrono::ceil<std::chrono::milliseconds>(due - steady_clock::now()), {}),
           {windows.poll_fd()});
       windows.deliver()) {
    if (steady_clock::now() < due) continue;
    if (report.interval) closing_window = windows.end_window();
    due += step * (1 + (steady_clock::now() - due) / step);
  }
  windows.finish();
  return written ? report.write_interval(counter.metrics()) : written;
}

Result<int> count_and_report(const StatOptions& typed) {
  plan::Options options = TRY(typed.counting.parse(""));
  CountReport report = TRY(CountReport::open(typed, options.max_keys));
  Target target =
      TRY(Target::prepare(typed.target, typed.counting, options, report.needs_clean_stdout()));
  const std::unique_ptr<sampler::Counter> counter =
      TRY(sampler::Counter::prepare(options, nullptr));
  counter->begin(nullptr);
  TRY(target.start());
  const Status counted = count_until_end(*counter, target, report);
  const uint64_t runs = target.whole_runs();
  const int status = target.finish();
  TRY(report.write_all(counter->metrics(), runs));
  TRY(counted);
  return status;
}

std::vector<Option> describe_counting(SamplingOptions& typed) {
  std::vector<Option> options = typed.describe();
  std::erase_if(options, [](const Option& option) {
    return std::ranges::count(std::array{"-F,--frequency", "-c,--period", "--filter", "-g,--stacks",
                                         "--hist", "--source-lines", "--ring-kib"},
                              option.names) > 0;
  });
  for (Option& option : options) {
    if (option.names == "-e,--event")
      option.help =
          "Event to count; repeatable (default: time, switches, faults, cycles and branches)";
    if (option.names == "--by")
      option = {"--by", "KEY,...",
                "container, pod, namespace, image, unit, cgroup, process, pid, tid, comm or cpu",
                option.group, option.target};
  }
  return options;
}

}  // namespace

Command stat_command() {
  auto typed = std::make_shared<StatOptions>();
  Command command{
      .name = "stat",
      .summary = "Count events exactly, without sampling; in total or by container, process or CPU",
      .options = describe_counting(typed->counting),
      .examples = {"bpfsamp stat -- make -j8", "bpfsamp stat -M ipc --by container -d 10s",
                   "bpfsamp stat -M topdown -p 812 -I 1s"},
      .run = [typed] { return count_and_report(*typed); },
      .options_end_at_positional = true};
  command.options.push_back({"-I,--interval", "TIME",
                             "Report this often, such as 1s; -o then gets the sum", "Duration",
                             &typed->interval});
  for (Option& option : typed->target.describe()) command.options.push_back(std::move(option));
  for (Option& option : typed->output.describe()) command.options.push_back(std::move(option));
  return command;
}

}  // namespace bpfsamp::cli
