#include "formats/json_lists.h"

#include <algorithm>

#include "formats/readers.h"

namespace bpfsamp::formats {

std::optional<size_t> PlainListReader::read(std::string_view text) {
  const size_t same = std::ranges::mismatch(text_, text).in1 - text_.begin();
  ends_.erase(std::ranges::upper_bound(ends_, same), ends_.end());
  ids_.resize(ends_.size());
  size_t at = ends_.empty() ? 0 : ends_.back();
  for (text_ = text.substr(0, at); !text_.ends_with(']'); text_ = text.substr(0, at)) {
    if (text.substr(at).starts_with(' ')) ++at;
    size_t end = at;
    if (text.substr(at).starts_with('"')) {
      end = std::min(text.find('"', at + 1), text.size() - 1) + 1;
    } else {
      while (end < text.size() && text[end] >= '0' && text[end] <= '9') ++end;
    }
    if (end == text.size() || (text[end] != ',' && text[end] != ']') ||
        ids_.size() == kDeepestStack)
      return std::nullopt;
    const std::optional<uint32_t> id = read_item_(text.substr(at, end - at));
    if (!id) return std::nullopt;
    ids_.push_back(*id);
    ends_.push_back(at = end + 1);
  }
  return at - 1;
}

}  // namespace bpfsamp::formats
