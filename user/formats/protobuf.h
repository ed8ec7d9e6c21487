#pragma once

#include <optional>
#include <string_view>

#include <absl/container/flat_hash_map.h>
#include <protozero/pbf_reader.hpp>

#include "formats/readers.h"

// What the two readers of pprof share. Malformed messages throw protozero::exception.
namespace bpfsamp::formats {

[[noreturn]] inline void damaged_pprof() {
  throw Unreadable("its pprof data is damaged", kCopyAgain);
}

// Calls `visit(field, number, bytes)` for each field, with a varint's value or a string's content.
template <typename Field, typename Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  using protozero::pbf_wire_type;
  for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
    const auto field = static_cast<Field>(reader.tag());
    if (reader.wire_type() == pbf_wire_type::varint) {
      visit(field, reader.get_uint64(), std::string_view());
    } else if (reader.wire_type() == pbf_wire_type::length_delimited) {
      const protozero::data_view bytes = reader.get_view();
      visit(field, uint64_t{0}, std::string_view(bytes.data(), bytes.size()));
    } else {
      reader.skip();
    }
  }
}

template <typename Field>
std::optional<uint64_t> find_number(std::string_view message, Field wanted) {
  std::optional<uint64_t> found;
  for_each_field<Field>(message, [&](Field field, uint64_t number, std::string_view /*bytes*/) {
    if (field == wanted) found = number;
  });
  return found;
}

template <typename Field>
uint64_t number_in(std::string_view message, Field wanted) {
  return find_number(message, wanted).value_or(0);
}

template <typename Visit>
void for_each_packed(std::string_view bytes, const Visit& visit) {
  for (const char* next = bytes.begin(); next != bytes.end();) {
    visit(protozero::decode_varint(&next, bytes.end()));
  }
}

template <typename T>
const T& with_id(const absl::flat_hash_map<uint64_t, T>& items, uint64_t id) {
  const auto item = items.find(id);
  if (item == items.end()) damaged_pprof();
  return item->second;
}

// Calls `visit(bytes)` for each message or string in one field.
template <typename Field, typename Visit>
void for_each_in(std::string_view message, Field wanted, const Visit& visit) {
  for_each_field<Field>(message, [&](Field field, uint64_t /*number*/, std::string_view bytes) {
    if (field == wanted) visit(bytes);
  });
}

}  // namespace bpfsamp::formats
