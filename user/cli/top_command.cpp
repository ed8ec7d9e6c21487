#include "cli/top_command.h"

#include "base/text.h"
#include "base/time.h"
#include "cli/detail_options.h"
#include "cli/output_options.h"
#include "cli/target.h"
#include "sampler/sampler.h"
#include "sampler/windows.h"
#include "top/command_output.h"
#include "top/terminal.h"
#include "top/view.h"

namespace bpfsamp::cli {
namespace {

struct TopOptions {
  SamplingOptions sampling;
  TargetOptions target;
  OutputOptions output;
  DetailOptions details;
};

class LiveSession {
 public:
  LiveSession(sampler::Sampler& sampler, Target& target, top::WindowSums& sums)
      : target_(target),
        sums_(sums),
        view_(sums),
        windows_(sampler, std::chrono::seconds(1), [this](sampler::Windows::Window window) {
          window.profile.scope = valid_utf8(target_.describe(window.profile.scope));
          sums_.add(std::move(window.profile));
          has_news_ = true;
        }) {}

  void show_until_end(top::Terminal& terminal, top::CommandOutput& command_output) {
    // The signal of a resize may wake another thread, so this one looks now and then.
    constexpr std::chrono::milliseconds kLongestWait{200};
    constexpr uint64_t kFirstWindowNs = 300'000'000;
    terminal.show(view_.draw(terminal.size()));
    for (uint64_t first_end_ns = monotonic_ns() + kFirstWindowNs;
         !target_.wait(kLongestWait, {command_output.input_fd(), windows_.poll_fd()});) {
      command_output.collect();
      bool changed = false;
      while (const std::optional<top::Key> key = terminal.read_key()) {
        if (*key == top::Key::kQuit) return;
        view_.press(*key);
        changed = true;
      }
      if (monotonic_ns() >= first_end_ns) {
        windows_.end_window();
        first_end_ns = UINT64_MAX;
      }
      windows_.deliver();
      if (has_news_) view_.update();
      if (std::exchange(has_news_, false) || changed) terminal.show(view_.draw(terminal.size()));
    }
  }

  void finish() { windows_.finish(); }

 private:
  Target& target_;
  top::WindowSums& sums_;
  top::View view_;
  bool has_news_ = false;
  sampler::Windows windows_;
};

Result<int> sample_live(const TopOptions& typed) {
  plan::Options options = TRY(typed.sampling.parse_for_profile());
  TRY(sampler::Sampler::check(options));
  output::Destinations destinations = TRY(typed.output.open());
  const sampler::Sampler::Details details = TRY(typed.details.parse(typed.sampling, destinations));
  options.all_source_lines |= destinations.wants_source_lines();
  std::unique_ptr<top::Terminal> terminal = TRY(top::Terminal::open());

  top::CommandOutput command_output = TRY(top::CommandOutput::redirect());
  Result<Target> prepared =
      Target::prepare(typed.target, typed.sampling, options, destinations.needs_clean_stdout());
  command_output.end_redirection();
  Target target = TRY(std::move(prepared));
  std::unique_ptr<sampler::Sampler> sampler = TRY(sampler::Sampler::start(options, details));
  TRY(target.start());

  top::WindowSums sums(options.max_keys, sampler->metrics());
  {
    LiveSession session(*sampler, target, sums);
    session.show_until_end(*terminal, command_output);
    terminal.reset();
    session.finish();
  }
  sampler.reset();
  profile::Profile profile = sums.since_start();
  profile.runs = target.whole_runs();
  const int status = target.finish();
  command_output.replay();
  TRY(destinations.write(profile));
  return status;
}

}  // namespace

Command top_command() {
  auto typed = std::make_shared<TopOptions>();
  Command command{
      .name = "top",
      .summary = "Show the same query live in the terminal",
      .options = typed->sampling.describe(),
      .examples = {"bpfsamp top -p 812", "bpfsamp top -e page-faults --by container,sym"},
      .run = [typed] { return sample_live(*typed); },
      .options_end_at_positional = true};
  for (Option& option : typed->target.describe()) command.options.push_back(std::move(option));
  for (Option& option : typed->output.describe()) command.options.push_back(std::move(option));
  command.options.push_back(typed->details.describe());
  return command;
}

}  // namespace bpfsamp::cli
