#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace bpfsamp::formats {

// Reads JSON's lists of frames, which are nine tenths of a result, several times faster than the
// parser does. It takes only what is written plainly, and leaves all else to the parser.
class PlainListReader {
 public:
  // Gives the ID of an item, with its quotes if it has any; or nothing if it is not plain.
  using ReadItem = std::function<std::optional<uint32_t>(std::string_view item)>;

  explicit PlainListReader(ReadItem read_item) : read_item_(std::move(read_item)) {}

  // `text` follows a "[" and outlives the next call. Gives the place of the "]".
  [[nodiscard]] std::optional<size_t> read(std::string_view text);
  [[nodiscard]] const std::vector<uint32_t>& ids() const { return ids_; }

 private:
  ReadItem read_item_;
  // Of the list before. Neighbouring rows share most of their stacks.
  std::string_view text_;
  std::vector<uint32_t> ids_;
  std::vector<size_t> ends_;  // Past the comma or bracket after each item.
};

}  // namespace bpfsamp::formats
