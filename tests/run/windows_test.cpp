// top and serve take profiles while sampling goes on.
#include <csignal>
#include <thread>

#include "run/fixture.h"
#include "sampler/sampler.h"

namespace bpfsamp::test {
namespace {

using namespace std::chrono_literals;

class Windows : public Sampling {
 protected:
  void start(const Child& target, const std::string& by) {
    await_ready(target);
    sampler_ = must(sampler::Sampler::start({.events = {probe_event()},
                                             .query = {.by = {by}, .hist = "arg0"},
                                             .scope = {.pids = {target.pid()}},
                                             .table_slots = 16,
                                             .ring_bytes = 32 * kMiB}));
  }

  profile::Accounting take() {
    const profile::Profile window = sampler_->take();
    for (const profile::Row& row : window.events.at(0).rows) {
      samples_[window.strings[row.key[0]]] += row.samples;
      sum_ += row.hist.sum;
    }
    EXPECT_EQ(window.events[0].samples.lost_total(), 0U);
    return window.events[0].samples;
  }

  void take_last(Child& target) {
    target.wait();
    sampler_->stop();
    take();
  }

  std::unique_ptr<sampler::Sampler> sampler_;
  Tally samples_;
  long double sum_ = 0;
};

TEST_F(Windows, AddUpExactlyWhileSlotsChangeHands) {
  constexpr uint64_t kCalls = 60'000;
  Child target(waiting({"await", "0", "ramp", std::to_string(kCalls)}));
  start(target, "arg0 % 20");
  go();
  uint64_t counted = 0;
  for (int windows = 0; windows < 100'000 && counted < kCalls; ++windows) counted += take().counted;
  take_last(target);
  EXPECT_EQ(samples_.size(), 20U);
  for (const auto& [key, samples] : samples_) EXPECT_EQ(samples, kCalls / 20) << key;
  EXPECT_EQ(sum_, kCalls * (kCalls + 1) / 2);
}

TEST_F(Windows, KeyThatWasDroppedAsIdleCountsAgain) {
  Child target(waiting({"await", "0", "arguments", "10", "stop", "0", "arguments", "10"}));
  start(target, "arg0");
  go();
  ASSERT_TRUE(eventually([&] { return sampler_->progress().seen == 60; }));
  for (const auto pause : {0ms, 25'100ms, 5'100ms}) {
    std::this_thread::sleep_for(pause);
    take();
  }
  target.signal(SIGCONT);
  take_last(target);
  EXPECT_EQ(samples_,
            (Tally{{"0x2a", 20}, {"0xfedcba9876543210", 40}, {"0xffffffffffffffff", 60}}));
}

}  // namespace
}  // namespace bpfsamp::test
