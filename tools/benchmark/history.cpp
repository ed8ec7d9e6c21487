// A simulated week of a busy host: the room that its store takes, and how fast it opens.
#include <random>
#include <ranges>

#include <fmt/format.h>

#include "base/time.h"
#include "parts.h"
#include "profile/time_axis.h"
#include "serve/history.h"
#include "serve/history_answer.h"
#include "support/stores.h"

namespace bpfsamp::benchmark {
namespace {

using test::kOneDayNs;
using test::kOneHourNs;
using test::kOneMinuteNs;
using test::kOneSecondNs;

constexpr uint64_t kBusyCores = 32;
constexpr uint64_t kHostContainers = 100;
constexpr uint64_t kHostHertz = 99;
constexpr size_t kJudgedFunctions = 50;
constexpr uint64_t kFileNs = 45 * kOneSecondNs;

// Each container runs one of the recorded programs, and the Nth is as busy as 1/N of the first.
class SimulatedHost {
 public:
  explicit SimulatedHost(std::vector<profile::Profile> programs) : programs_(std::move(programs)) {
    for (const profile::Profile& program : programs_) {
      std::vector<double> weights;
      for (const profile::Row& row : program.events.at(0).rows)
        weights.push_back(static_cast<double>(row.samples));
      stacks_.emplace_back(weights.begin(), weights.end());
    }
    std::vector<double> loads;
    for (uint64_t i = 0; i < kHostContainers; ++i)
      loads.push_back(1.0 / static_cast<double>(i + 1));
    containers_ = {loads.begin(), loads.end()};
  }

  // As serve makes it from its windows.
  store::StoredFile file_at(uint64_t start_ns) {
    constexpr uint64_t kPeriodNs = kOneSecondNs / kHostHertz;
    std::vector<std::map<size_t, std::vector<profile::Slice>>> drawn(kHostContainers);
    for (uint64_t time_ns = start_ns; time_ns < start_ns + kFileNs; time_ns += kOneSecondNs) {
      for (uint64_t i = 0; i < kBusyCores * kHostHertz; ++i) {
        const size_t container = containers_(random_);
        drawn[container][stacks_[container % stacks_.size()](random_)].push_back(
            {time_ns, 1, kPeriodNs});
      }
    }
    profile::Builder window;
    for (size_t index = 0; index < programs_.size(); ++index) {
      const profile::Profile& program = programs_[index];
      profile::Profile part{start_ns, kFileNs, "the whole machine", program.strings,
                            program.frames};
      part.slice_ns = kOneSecondNs;
      part.runs = 0;
      profile::EventProfile& event = part.events.emplace_back(profile::EventProfile{
          "cpu-clock",
          "nanoseconds",
          kHostHertz,
          0,
          {"container", "pod", "namespace", "workload", "image", "comm", "stack"}});
      for (size_t container = index; container < kHostContainers; container += programs_.size()) {
        const auto first = static_cast<profile::StringId>(part.strings.size());
        const std::string name = fmt::format("service{}", container);
        part.strings.insert(part.strings.end(), {"app", name + "-pod@", "shop", name, name + ":@"});
        for (auto& [stack, slices] : drawn[container]) {
          const profile::Row& real = program.events[0].rows[stack];
          profile::Row row{{first, first + 1, first + 2, first + 3, first + 4, real.key[0], 0},
                           real.stack,
                           slices.size(),
                           slices.size() * kPeriodNs};
          profile::join_slices(row.slices = std::move(slices), kOneSecondNs);
          event.samples.seen = event.samples.counted += row.samples;
          event.rows.push_back(std::move(row));
        }
      }
      window.merge(part);
    }
    serve::History history;
    const profile::Profile whole = std::move(window).finish();
    for (const auto& [name, samples] : test::samples_by_leaf(whole)) drawn_[name] += samples;
    history.add("", whole);
    return history.contents({""}).unwritten.at(0);
  }

  [[nodiscard]] const test::SamplesByLeaf& drawn() const { return drawn_; }

 private:
  test::SamplesByLeaf drawn_;
  std::vector<profile::Profile> programs_;
  std::mt19937_64 random_{1};
  std::vector<std::discrete_distribution<size_t>> stacks_;
  std::discrete_distribution<size_t> containers_;
};

// All pods and images are new each day.
store::StoredFile moved_to(profile::Profile profile, uint64_t start_ns) {
  for (profile::Row& row : profile.events.at(0).rows) {
    for (profile::Slice& slice : row.slices) slice.start_ns += start_ns - profile.start_unix_ns;
  }
  profile.start_unix_ns = start_ns;
  for (std::string& text : profile.strings) {
    if (text.ends_with('@')) text.replace(text.size() - 1, 1, std::to_string(start_ns / kOneDayNs));
  }
  return store::StoredFile::encode(profile, "");
}

std::vector<double> self_time_errors(const profile::Profile& kept,
                                     const test::SamplesByLeaf& truth) {
  std::vector<std::pair<std::string, uint64_t>> heaviest(truth.begin(), truth.end());
  std::ranges::sort(heaviest, std::greater(), [](const auto& each) { return each.second; });
  test::SamplesByLeaf estimates = test::samples_by_leaf(kept);
  std::vector<double> errors;
  for (const auto& [name, samples] : heaviest | std::views::take(kJudgedFunctions))
    errors.push_back(
        std::abs((static_cast<double>(estimates[name]) / static_cast<double>(samples)) - 1));
  return errors;
}

// One hour is drawn sample by sample and merged. The week repeats its result, and ends with its
// single files again.
void simulate_week(SimulatedHost& host, const test::TempDir& folder, uint64_t end_ns) {
  store::Writer first(folder / "hour");
  test::must(first.open());
  std::vector<store::StoredFile> files;
  double merge_seconds = 0;
  for (uint64_t time_ns = test::kMidnightNs; time_ns < test::kMidnightNs + kOneHourNs;
       time_ns += kFileNs)
    test::must(first.append(files.emplace_back(host.file_at(time_ns))));
  merge_seconds -= thread_cpu_seconds();
  test::settle(first, {test::kMidnightNs + (2 * kOneHourNs)});
  merge_seconds += thread_cpu_seconds();
  const profile::Profile hour = test::must(first.listing().files.at(0).load());
  const std::vector<double> errors = self_time_errors(hour, host.drawn());
  fmt::print("\nAn hour has {} samples and keeps {} rows. Merging it takes {:.2f}% of a core.\n",
             hour.events[0].samples.counted, hour.events[0].rows.size(), merge_seconds / 36);
  fmt::print(
      "The self time of the {} heaviest functions is off by {:.1f}% in the median and {:.0f}% at "
      "most.\n",
      kJudgedFunctions, 100 * quantile(errors, 0.5), 100 * std::ranges::max(errors));

  store::Writer week(folder / "week");
  test::must(week.open());
  uint64_t time_ns = ((end_ns / kOneHourNs) * kOneHourNs) - (7 * kOneDayNs);
  for (size_t next = 0; time_ns + kFileNs <= end_ns;) {
    const bool is_old = time_ns + (2 * kOneHourNs) <= end_ns;
    test::must(
        week.append(is_old ? moved_to(hour, time_ns)
                           : moved_to(test::must(files[next++ % files.size()].load()), time_ns)));
    time_ns += is_old ? kOneHourNs : kFileNs;
    test::settle(week, {time_ns}, {});
  }
}

}  // namespace

void measure_history(Run& run) {
  // At this time of day the most files wait for a merge.
  constexpr uint64_t kWorstTimeNs = (51 * kOneMinuteNs) + (50 * kOneSecondNs);
  const uint64_t end_ns = ((unix_ns() - kWorstTimeNs) / kOneDayNs * kOneDayNs) + kWorstTimeNs;
  SimulatedHost host(record_workloads(run));
  simulate_week(host, run.folder, end_ns);
  const std::string folder = run.folder / "week";
  const store::Listing listing = test::must(store::Listing::read({folder}));
  const double mib = static_cast<double>(bytes_on_disk(listing)) / kMiB;
  const double days = static_cast<double>(end_ns - listing.files.at(0).from_ns) / kOneDayNs;
  fmt::print("{:.1f} days take {:.0f} MiB in {} files.\n", days, mib,
             listing.files.size() + listing.summaries.size());
  run.judge("A week of history, against 1 GiB", mib * 7 / std::min(days, 7.0), 1024, 1, 2);

  std::vector<std::string> hours;
  for (const int minutes : {0, 20, 50, 80, 110, 1500, 4000, 7000, 10'000})
    hours.push_back(fmt::format("{}..{}", ((end_ns - kOneHourNs) / kOneSecondNs) - (60UL * minutes),
                                (end_ns / kOneSecondNs) - (60UL * minutes)));
  fmt::print("\n| Opened by | The slowest hour | All |\n|---|---|---|\n");
  const auto add_row = [&](const std::string& name,
                           const std::function<void(const std::string&)>& open) {
    const auto seconds = [&](const std::string& span) {
      return fastest_seconds([&] { open(span); }, (run.rounds + 6) / 7);
    };
    double hour = 0;
    for (const std::string& span : hours) hour = std::max(hour, seconds(span));
    const double all = seconds("..");
    fmt::print("| {} | {:.2f} s | {:.2f} s |\n", name, hour, all);
    run.judge(fmt::format("An hour of it in {}, against 1 s", name), hour, 1, 1, 2);
    run.judge(fmt::format("All of it in {}, against 5 s", name), all, 5, 1, 2);
  };
  add_row("`report`", [&](const std::string& span) {
    must_run({test::build_path("bpfsamp"), "report", folder, "--time", span});
  });
  // Without a daemon, which would first merge the waiting files.
  add_row("`/`", [&](const std::string& span) {
    const serve::Selection selection{.from = span.substr(0, span.find('.')),
                                     .to = span.substr(span.rfind('.') + 1)};
    const serve::Response page =
        serve::answer({.is_for_page = true, .selection = selection}, listing).response.value();
    if (page.status != 200) throw std::runtime_error(page.body);
  });
}

}  // namespace bpfsamp::benchmark
