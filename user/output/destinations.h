#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "profile/comparison.h"
#include "profile/profile.h"
#include "render/table_printer.h"

namespace bpfsamp::output {

// Where a report goes: the files of -o, and stdout if --format is given or there is no file.
class Destinations {
 public:
  // Checks now that every file can be written, and leaves earlier files untouched.
  [[nodiscard]] static Result<Destinations> open(const std::vector<std::string>& paths,
                                                 const std::string& stdout_format);
  Destinations(Destinations&& other) noexcept;
  ~Destinations();

  // Whether one of the formats shows source lines.
  [[nodiscard]] bool wants_source_lines() const;
  // Whether one of them keeps threads and instructions for later questions.
  [[nodiscard]] bool keeps_details() const;
  // Whether stdout is for a program to read, so that nothing else may go there.
  [[nodiscard]] bool needs_clean_stdout() const;
  // Tries every destination, even after one has failed.
  [[nodiscard]] Status write(const profile::Profile& profile, render::ReportView view = {});
  [[nodiscard]] Status write_comparison(const profile::Comparison& comparison,
                                        const render::ReportView& view = {});

 private:
  struct State;
  explicit Destinations(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::output
