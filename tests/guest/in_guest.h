#pragma once

#include <string>

#include <gmock/gmock.h>

#include "guest/harness/guest.h"
#include "support/report.h"

namespace bpfsamp::test {

// The first event of a run's result.
struct GuestResult : ReportEvent {
  std::vector<ReportEvent> events;
  std::string json;
  std::string err;

  // A figure of each row, by the values of `keys` joined with spaces. The figure is "samples",
  // "total", or one of the histogram's.
  [[nodiscard]] Tally by(const Arguments& keys, const std::string& figure = "samples") const;
};

// The tests of one kernel share a guest, so each puts back what it changes.
class InGuest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override;

  [[nodiscard]] static bool on_old_kernel() { return GetParam() == "6.1"; }
  Guest& guest() { return *guest_; }
  // The script's stdout. It must succeed.
  std::string sh(const std::string& script);
  // Runs the script now, and `undo` after the test.
  void change(const std::string& script, const std::string& undo);
  // `bpfsamp run ARGUMENTS`, which must succeed and account for every sample.
  GuestResult sample(const std::string& arguments);
  // The error with which `bpfsamp run OPTIONS` refuses to start a command.
  std::string refusal(const std::string& options);
  // Loads a PMU model, and stores the records as the file `script` for replay.
  void script(const std::string& model, const std::string& records);

 private:
  Guest* guest_ = nullptr;
  std::string undo_;
};

// Lines for replay, made from the real recordings in the shared folder. Empty without them.
[[nodiscard]] std::string skylake_records();
[[nodiscard]] std::string mitos_records();
// Where the guest has mitos_records(), which are too many for its console.
[[nodiscard]] std::string mitos_script_path();

}  // namespace bpfsamp::test
