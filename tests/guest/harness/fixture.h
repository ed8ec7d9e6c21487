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

// `bpfsamp run ARGUMENTS`, which must succeed and account for every sample. `wrapper` goes before.
GuestResult sample_in(Guest& guest, const std::string& arguments, const std::string& wrapper = "");

// Tests in a row that ask for the same guest share it, so each puts back what it changes.
class GuestFixture : public testing::Test {
 protected:
  // For SetUp(). Skips the test if this machine cannot run the guest.
  void use_guest(const GuestOptions& options);
  void TearDown() override;

  Guest& guest() { return *guest_; }
  // The script's stdout. It must succeed.
  std::string sh(const std::string& script);
  // Runs the script now, and `undo` after the test.
  void change(const std::string& script, const std::string& undo);
  GuestResult sample(const std::string& arguments) { return sample_in(*guest_, arguments); }
  // The error with which `bpfsamp run OPTIONS` refuses to start a command.
  std::string refusal(const std::string& options);

 private:
  Guest* guest_ = nullptr;
  std::string undo_;
};

}  // namespace bpfsamp::test
