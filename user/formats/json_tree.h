#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

// JSON input in bounded memory, for json_reader.cpp alone. Everything here throws Unreadable.
namespace bpfsamp::formats {

// long double keeps histogram sums above 2^64.
using JsonTree =
    nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, long double>;

// The way from the root to a value.
struct JsonStep {
  JsonTree* container;
  std::string name;  // In an object.
  size_t index = 0;  // In an array.
  size_t values_before = 0;
};
using JsonPath = std::vector<JsonStep>;

struct JsonHooks {
  // Sees each complete object in an array. If it returns true, the object stays out of the tree.
  std::function<bool(const JsonPath&, const JsonTree&)> take_object;
  // Gives the ID of a name in a row's "stack". That and a row's "locations" are most of a file, so
  // the tree has each as one binary value, of 32-bit IDs.
  std::function<uint32_t(std::string_view)> number_frame;
};

[[nodiscard]] JsonTree parse_json(std::string_view text, const JsonHooks& hooks);

}  // namespace bpfsamp::formats
