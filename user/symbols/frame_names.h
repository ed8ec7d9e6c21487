#pragma once

#include <span>
#include <vector>

#include "profile/builder.h"
#include "symbols/symbolize.h"

namespace bpfsamp::symbols {

// The names of a raw profile's frames, as IDs of a builder. Each file is asked once for them all.
class FrameNames {
 public:
  // In order of cost.
  enum class Need : uint8_t { kNothing, kModule, kFunction, kLines };

  // `needs` has an entry for each raw frame.
  FrameNames(const profile::RawProfile& raw, std::span<const Need> needs,
             const NameSources& sources, profile::Builder& builder);

  struct Named {
    profile::StringId module = 0;  // With its directory only if another file has the same name.
    profile::StringId function = 0;
    profile::StringId source = 0;  // Of the innermost frame.
    uint32_t line = 0;
    uint32_t first = 0;  // In frames_.
    uint32_t count = 0;
  };

  [[nodiscard]] const Named& operator[](profile::RawFrameId id) const { return named_[id]; }
  // The function, then what was inlined into it. Needs kLines.
  [[nodiscard]] std::span<const profile::FrameId> frames(profile::RawFrameId id) const {
    return std::span(frames_).subspan(named_[id].first, named_[id].count);
  }

 private:
  void name_alone(profile::RawFrameId id, const KernelLocation& location, bool is_kernel);
  void name_in_file(const binary::CodeFilePtr& file, std::vector<profile::RawFrameId>& ids,
                    Need need, NameSource& source);

  const profile::RawProfile& raw_;
  profile::Builder& builder_;
  std::vector<Named> named_;
  std::vector<profile::FrameId> frames_;
};

[[nodiscard]] inline std::string_view file_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

}  // namespace bpfsamp::symbols
