#pragma once

#include <map>
#include <memory>

#include "base/result.h"
#include "helper/client.h"
#include "profile/profile.h"

namespace bpfsamp::annotate {

// The files of a profile's frames as they are now, where they are still what was sampled. A helper
// process parses them. Use it while there are no other threads.
class Binaries {
 public:
  Binaries(const profile::Profile& profile, symbols::Detail detail)
      : profile_(profile), detail_(detail) {}

  // The error says that the file is missing or has changed.
  [[nodiscard]] const Result<binary::CodeFilePtr>& file_of(const profile::Frame& frame);
  [[nodiscard]] symbols::Names names(const binary::CodeFilePtr& file, symbols::Question question,
                                     std::span<const uint64_t> offsets) {
    return client_->names(file, detail_, question, offsets);
  }

 private:
  [[nodiscard]] Result<binary::CodeFilePtr> open(const std::string& path,
                                                 const std::string& build_id);

  const profile::Profile& profile_;
  const symbols::Detail detail_;
  std::unique_ptr<helper::Spawner> spawner_;
  TimedCalls calls_;
  Warnings warnings_;
  std::optional<helper::Client> client_;
  std::map<std::pair<profile::StringId, profile::StringId>, Result<binary::CodeFilePtr>> files_;
};

// Opens a regular file at a path that a profiled program chose, and gives up if that hangs.
[[nodiscard]] Result<Fd> open_untrusted(const std::string& path);

}  // namespace bpfsamp::annotate
