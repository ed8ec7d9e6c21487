#include "cli/run_command.h"

#include <cstdio>

#include <fmt/core.h>

#include "base/text.h"
#include "base/time.h"
#include "cli/detail_options.h"
#include "cli/output_options.h"
#include "cli/target.h"
#include "metrics/evaluate.h"
#include "profile/sum.h"
#include "sampler/sampler.h"
#include "sampler/windows.h"

namespace bpfsamp::cli {
namespace {

using namespace std::chrono_literals;

struct RunOptions {
  SamplingOptions sampling;
  TargetOptions target;
  OutputOptions output;
  DetailOptions details;
};

// One line on a terminal, redrawn in place. The cursor stays at its start, so that whatever the
// command prints overwrites it.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (drawn_) std::fputs("\r\x1b[K", stderr);
  }

  [[nodiscard]] std::chrono::milliseconds interval() const { return on_terminal_ ? 250ms : 1min; }

  void draw(const sampler::Sampler& sampler) {
    if (!on_terminal_ || tcgetpgrp(STDERR_FILENO) != getpgrp()) return;
    drawn_ = true;
    const sampler::Sampler::Progress progress = sampler.progress();
    const std::string line = fmt::format(
        "\r\x1b[Kbpfsamp: {:.1f} s, {} samples, {} lost; Ctrl-C ends and reports\r",
        static_cast<double>(monotonic_ns() - start_ns_) / 1e9, progress.seen, progress.lost);
    std::fputs(line.c_str(), stderr);
  }

 private:
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  bool drawn_ = false;
  uint64_t start_ns_ = monotonic_ns();
};

// Windows end in between only to bound memory and the files held open.
profile::Profile sample_until_end(sampler::Sampler& sampler, Target& target, size_t max_keys) {
  profile::Sum sum(max_keys);
  sampler::Windows windows(sampler, 30s, [&sum](sampler::Windows::Window window) {
    sum.add(std::move(window.profile));
  });
  for (ProgressLine line; !target.wait(line.interval(), {windows.poll_fd()}); windows.deliver())
    line.draw(sampler);
  windows.finish();
  return std::move(sum).finish();
}

Result<int> sample_and_report(const RunOptions& typed) {
  plan::Options options = TRY(typed.sampling.parse_for_profile());
  output::Destinations destinations = TRY(typed.output.open());
  options.names_may_wait = true;
  const sampler::Sampler::Details details = TRY(typed.details.parse(typed.sampling, destinations));
  options.all_source_lines |= destinations.wants_source_lines();
  Target target = TRY(
      Target::prepare(typed.target, typed.sampling, options, destinations.needs_clean_stdout()));
  std::unique_ptr<sampler::Sampler> sampler = TRY(sampler::Sampler::start(options, details));
  TRY(target.start());

  profile::Profile profile = sample_until_end(*sampler, target, options.max_keys);
  metrics::evaluate(sampler->metrics(), profile);
  sampler.reset();
  profile.scope = valid_utf8(target.describe(profile.scope));
  if (!options.scope.pids.empty() && !options.scope.with_children) {
    for (profile::EventProfile& event : profile.events) {
      if (event.samples.seen == 0)
        event.notes.emplace_back(
            "if the work is done by processes that these had started before, add --children");
    }
  }
  profile.runs = target.whole_runs();
  const int status = target.finish();
  TRY(destinations.write(profile));
  return status;
}

}  // namespace

Command run_command() {
  auto typed = std::make_shared<RunOptions>();
  Command command{
      .name = "run",
      .summary = "Sample until the command ends, -d passes or Ctrl-C; then report",
      .options = typed->sampling.describe(),
      .examples = {"bpfsamp run -- make -j8", "bpfsamp run -p 812 -d 10s -o profile.html",
                   "bpfsamp run -e mem-loads -a --filter 'latency > 100' --by sym --hist latency"},
      .run = [typed] { return sample_and_report(*typed); },
      .options_end_at_positional = true};
  for (Option& option : typed->target.describe()) command.options.push_back(std::move(option));
  for (Option& option : typed->output.describe()) command.options.push_back(std::move(option));
  command.options.push_back(typed->details.describe());
  return command;
}

}  // namespace bpfsamp::cli
