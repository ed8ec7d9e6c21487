#include "guest/harness/fixture.h"

#include <memory>

#include <fmt/format.h>

namespace bpfsamp::test {

Tally GuestResult::by(const Arguments& keys, const std::string& figure) const {
  Tally tally;
  for (const ReportRow& row : rows) {
    std::vector<std::string> values;
    for (const std::string& key : keys) values.push_back(row.key.at(key));
    tally[fmt::to_string(fmt::join(values, " "))] +=
        figure == "samples" ? row.samples
        : figure == "total" ? row.total
                            : static_cast<uint64_t>(row.hist.at(figure));
  }
  return tally;
}

GuestResult sample_in(Guest& guest, const std::string& arguments, const std::string& wrapper) {
  const Outcome outcome = guest.shell(wrapper + " bpfsamp run --format json " + arguments);
  if (outcome.status != 0) throw std::runtime_error(arguments + " failed:\n" + outcome.err);
  const std::vector<ReportEvent> events = parse_report(outcome.out);
  return {events.at(0), events, outcome.out, outcome.err};
}

void GuestFixture::use_guest(const GuestOptions& options) {
  static std::unique_ptr<Guest> running;
  static GuestOptions its_options;
  if (!running || options != its_options) {
    running.reset();
    running = std::make_unique<Guest>(options);
    its_options = options;
  }
  if (!running->unavailable().empty()) GTEST_SKIP() << running->unavailable();
  guest_ = running.get();
}

void GuestFixture::TearDown() {
  if (guest_ == nullptr) return;
  EXPECT_THAT(sh(undo_ + "dmesg -c"), testing::Not(testing::ContainsRegex("WARNING:|BUG:")));
}

std::string GuestFixture::sh(const std::string& script) {
  const Outcome outcome = guest_->shell("set -e\n" + script);
  if (outcome.status != 0) {
    throw std::runtime_error(
        fmt::format("{}\nexited with {}:\n{}", script, outcome.status, outcome.err));
  }
  return outcome.out;
}

void GuestFixture::change(const std::string& script, const std::string& undo) {
  undo_ = undo + '\n' + undo_;
  sh(script);
}

std::string GuestFixture::refusal(const std::string& options) {
  const Outcome outcome = guest_->shell("bpfsamp run " + options + " -- echo ran");
  EXPECT_EQ(outcome.status, 2) << options;
  EXPECT_EQ(outcome.out, "") << options;
  return outcome.err;
}

}  // namespace bpfsamp::test
