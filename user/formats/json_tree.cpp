#include "formats/json_tree.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include <fmt/core.h>

#include "formats/json_lists.h"
#include "formats/readers.h"
#include "profile/profile.h"

namespace bpfsamp::formats {
namespace {

// An iterator over a text whose place others can move.
struct SharedPlace {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  const char** place;

  const char& operator*() const { return **place; }
  SharedPlace& operator++() {
    ++*place;
    return *this;
  }
  bool operator==(const SharedPlace& other) const { return *place == *other.place; }
};

std::optional<uint32_t> plain_number(std::string_view item) {
  uint32_t number = 0;
  const bool is_plain = std::from_chars(item.begin(), item.end(), number).ec == std::errc() &&
                        (item.size() == 1 || item[0] != '0');
  return is_plain ? std::optional(number) : std::nullopt;
}

bool is_plain_string(std::string_view item) {
  return item.starts_with('"') && std::ranges::all_of(item, [](unsigned char byte) {
           return byte >= ' ' && byte < 0x80 && byte != '\\';
         });
}

// A SAX handler of nlohmann's.
class TreeGrower {
 public:
  TreeGrower(std::string_view text, const JsonHooks& hooks)
      : text_(text), place_(text.begin()), hooks_(hooks) {}

  JsonTree grow() && {
    const char* end = text_.end();
    JsonTree::sax_parse(SharedPlace{&place_}, SharedPlace{&end}, this);
    return std::move(root_);
  }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) {
    return list_ == List::kLocations ? add_id(std::min<uint64_t>(value, UINT32_MAX)) : add(value);
  }
  bool number_float(long double value, const std::string& /*text*/) { return add(value); }
  bool binary(JsonTree::binary_t& /*bytes*/) { return false; }
  bool string(std::string& value) {
    return list_ == List::kStack ? add_id(hooks_.number_frame(value)) : add(value);
  }
  bool key(std::string& name) {
    path_.back().name = name;
    return true;
  }
  bool start_object(size_t /*size*/) { return open(JsonTree::object()); }
  bool start_array(size_t /*size*/) {
    if (list_ != List::kNone || (list_ = list_here()) == List::kNone)
      return open(JsonTree::array());
    ids_.clear();
    PlainListReader& reader = list_ == List::kStack ? stacks_ : locations_;
    if (const std::optional<size_t> size = reader.read({place_, text_.end()})) {
      ids_ = reader.ids();
      place_ += *size;
      skipped_ += *size;
    }
    return true;
  }
  bool end_array() {
    if (std::exchange(list_, List::kNone) == List::kNone) {
      path_.pop_back();
      return true;
    }
    const auto* bytes = reinterpret_cast<const uint8_t*>(ids_.data());
    values_ += ids_.size();
    return add(JsonTree::binary({bytes, bytes + (ids_.size() * sizeof(uint32_t))}));
  }
  bool end_object() {
    const size_t values_before = path_.back().values_before;
    path_.pop_back();
    if (path_.empty() || !path_.back().container->is_array()) return true;
    auto& array = path_.back().container->get_ref<JsonTree::array_t&>();
    if (hooks_.take_object(path_, array.back())) {
      array.pop_back();
      values_ = values_before;
    }
    ++path_.back().index;
    return true;
  }
  bool parse_error(size_t position, const std::string& /*token*/, const std::exception& /*why*/) {
    position += skipped_;
    if (position > text_.size())
      throw Unreadable("it is cut short: the JSON ends early", kCopyAgain);
    const std::string_view before = text_.substr(0, std::max<size_t>(position, 1) - 1);
    throw Unreadable(
        fmt::format("it is not valid JSON at line {}, column {}",
                    std::ranges::count(before, '\n') + 1, before.size() - before.rfind('\n')),
        kNotOurs);
  }

 private:
  enum class List { kNone, kStack, kLocations };

  // Below events[].rows[], the lists are key.stack, locations and parts[].locations.
  [[nodiscard]] List list_here() const {
    constexpr size_t kInRow = 5;
    if (path_.size() < kInRow || path_[0].name != "events" || path_[2].name != "rows")
      return List::kNone;
    const std::string_view member = path_[kInRow - 1].name;
    const std::string_view name = path_.back().name;
    if (path_.size() == kInRow + 1 && member == "key" && name == profile::kStackKey)
      return List::kStack;
    const bool is_of_row =
        path_.size() == kInRow || (path_.size() == kInRow + 2 && member == "parts");
    return is_of_row && name == "locations" ? List::kLocations : List::kNone;
  }

  bool add_id(uint32_t id) {
    ids_.push_back(id);
    check_limit(ids_.size(), kDeepestStack, "frames in a stack");
    return true;
  }

  JsonTree& place(JsonTree&& value) {
    if (list_ != List::kNone)
      throw Unreadable(fmt::format("its \"{}\" is not a list of frames", path_.back().name),
                       kNotOurs);
    check_limit(++values_, kMostValuesAtOnce, "values in one row or outside the rows");
    if (path_.empty()) return root_ = std::move(value);
    JsonTree& container = *path_.back().container;
    if (container.is_object()) return container[path_.back().name] = std::move(value);
    return container.get_ref<JsonTree::array_t&>().emplace_back(std::move(value));
  }

  bool add(JsonTree&& value) {
    place(std::move(value));
    return true;
  }

  bool open(JsonTree&& container) {
    check_limit(path_.size() + 1, kDeepestNesting, "levels of nesting");
    const size_t values_before = values_;
    path_.push_back({.container = &place(std::move(container)), .values_before = values_before});
    return true;
  }

  std::string_view text_;
  const char* place_;   // Of the parser, which reads no further than a "[" before it tells of it.
  size_t skipped_ = 0;  // Bytes that it has not seen.
  const JsonHooks& hooks_;
  PlainListReader locations_{plain_number};
  PlainListReader stacks_{[this](std::string_view item) -> std::optional<uint32_t> {
    if (!is_plain_string(item)) return std::nullopt;
    return hooks_.number_frame(item.substr(1, item.size() - 2));
  }};
  JsonTree root_;
  JsonPath path_;
  size_t values_ = 0;
  List list_ = List::kNone;
  std::vector<uint32_t> ids_;
};

}  // namespace

JsonTree parse_json(std::string_view text, const JsonHooks& hooks) {
  return TreeGrower(text, hooks).grow();
}

}  // namespace bpfsamp::formats
