#include "cli/top_command.h"

#include "base/text.h"
#include "cli/output_options.h"
#include "cli/target.h"
#include "sampler/sampler.h"
#include "top/command_output.h"
#include "top/terminal.h"
#include "top/view.h"

namespace bpfsamp::cli {
namespace {

struct TopOptions {
  SamplingOptions sampling;
  TargetOptions target;
  OutputOptions output;
};

struct LiveSession {
  sampler::Sampler& sampler;
  Target& target;
  top::CommandOutput& command_output;
  top::WindowSums& sums;

  void take() {
    profile::Profile window = sampler.take();
    window.scope = valid_utf8(target.describe(window.scope));
    sums.add(std::move(window));
  }

  void show_until_end(top::Terminal& terminal) {
    using namespace std::chrono_literals;
    using Clock = std::chrono::steady_clock;
    // The signal of a resize may wake another thread, so this one looks now and then.
    constexpr auto kLongestWait = 200ms;
    top::View view(sums);
    terminal.show(view.draw(terminal.size()));
    for (auto next_take = Clock::now() + 300ms;
         !target.wait(kLongestWait, command_output.input_fd());) {
      command_output.collect();
      bool changed = false;
      while (const std::optional<top::Key> key = terminal.read_key()) {
        if (*key == top::Key::kQuit) return;
        view.press(*key);
        changed = true;
      }
      if (Clock::now() >= next_take) {
        take();
        view.update();
        next_take = Clock::now() + 1s;
        changed = true;
      }
      if (changed) terminal.show(view.draw(terminal.size()));
    }
  }
};

Result<int> sample_live(const TopOptions& typed) {
  plan::Options options = TRY(typed.sampling.parse("comm,stack"));
  TRY(sampler::Sampler::check(options));
  output::Destinations destinations = TRY(typed.output.open());
  options.all_source_lines |= destinations.wants_source_lines();
  std::unique_ptr<top::Terminal> terminal = TRY(top::Terminal::open());

  top::CommandOutput command_output = TRY(top::CommandOutput::redirect());
  Result<Target> prepared = Target::prepare(typed.target, typed.sampling, options);
  command_output.end_redirection();
  Target target = TRY(std::move(prepared));
  std::unique_ptr<sampler::Sampler> sampler = TRY(sampler::Sampler::start(options));
  TRY(target.start());

  top::WindowSums sums(options.max_keys);
  LiveSession session{*sampler, target, command_output, sums};
  session.show_until_end(*terminal);
  terminal.reset();
  sampler->stop();
  session.take();
  sampler.reset();
  const int status = target.finish();
  command_output.replay();
  TRY(destinations.write(sums.since_start()));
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
  return command;
}

}  // namespace bpfsamp::cli
