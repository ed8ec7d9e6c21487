#pragma once

#include <functional>
#include <string>

#include "base/fd.h"
#include "base/result.h"
#include "formats/sink.h"

namespace bpfsamp::output {

// A file that takes its name only when it is complete. Until then it has none, so nothing is left
// behind however the process ends. A symbolic link is replaced and not followed, unless it is the
// caller's own and leads to a pipe, a device or stdout: those are written in place.
class OutputFile {
 public:
  [[nodiscard]] static Result<OutputFile> open(const std::string& path);
  [[nodiscard]] Status write(const std::function<void(formats::Sink&)>& content);
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  OutputFile() = default;

  [[nodiscard]] Status inspect_earlier_file();
  [[nodiscard]] Status prepare_draft();
  [[nodiscard]] Status create_named_draft();
  [[nodiscard]] Status complete_draft(const std::function<void(formats::Sink&)>& content);
  [[nodiscard]] Unexpected refusal(int error_number = errno) const;

  std::string path_;
  Fd directory_;  // Held, so that a later change to the path cannot send the file elsewhere.
  std::string name_;
  std::string draft_name_;
  Fd file_;
  bool in_place_ = false;
  bool draft_is_named_ = false;
};

// A reader that has gone away, as `head` does, is no error.
[[nodiscard]] Status write_to(int fd, const std::string& name,
                              const std::function<void(formats::Sink&)>& content);

}  // namespace bpfsamp::output
