#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <type_traits>

#include "base/byte_reader.h"
#include "helper/protocol.h"

// Both sides are one program on one machine, so numbers travel as they are in memory.
namespace bpfsamp::helper {

template <typename T>
concept PlainBytes = std::has_unique_object_representations_v<T> && !std::is_empty_v<T>;
template <typename T>
concept Sequence = requires(T list) { list.resize(0); };
template <typename T>
concept Choice = requires(T choice) { choice.valueless_by_exception(); };

template <typename T>
void encode_into(std::string& bytes, const T& value) {
  if constexpr (PlainBytes<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (Choice<T>) {
    bytes += static_cast<char>(value.index());
    std::visit([&bytes](const auto& chosen) { encode_into(bytes, chosen); }, value);
  } else if constexpr (Sequence<T>) {
    encode_into(bytes, static_cast<uint32_t>(value.size()));
    if constexpr (PlainBytes<typename T::value_type>) {
      bytes.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof value[0]);
    } else {
      for (const auto& item : value) encode_into(bytes, item);
    }
  } else if constexpr (!std::is_empty_v<T>) {
    std::apply([&bytes](const auto&... field) { (encode_into(bytes, field), ...); },
               fields(const_cast<T&>(value)));
  }
}

template <typename T>
void decode_into(ByteReader& bytes, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = bytes.get<uint8_t>() != 0;
  } else if constexpr (std::is_same_v<T, walk_end>) {
    value = static_cast<walk_end>(std::min<uint32_t>(bytes.get<uint32_t>(), WALK_END_COUNT - 1));
  } else if constexpr (PlainBytes<T>) {
    value = bytes.get<T>();
  } else if constexpr (Choice<T>) {
    const size_t index = bytes.get<uint8_t>();
    if (index >= std::variant_size_v<T>) return bytes.fail();
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      ((index == kIndex ? decode_into(bytes, value.template emplace<kIndex>()) : void()), ...);
    }(std::make_index_sequence<std::variant_size_v<T>>());
  } else if constexpr (Sequence<T>) {
    const size_t count = bytes.get<uint32_t>();
    if constexpr (PlainBytes<typename T::value_type>) {
      const std::string_view items = bytes.take(count * sizeof value[0]);
      value.resize(items.size() / sizeof value[0]);
      if (!items.empty()) std::memcpy(value.data(), items.data(), items.size());
    } else {
      while (value.size() < count && !bytes.failed()) decode_into(bytes, value.emplace_back());
    }
  } else if constexpr (!std::is_empty_v<T>) {
    std::apply([&bytes](auto&... field) { (decode_into(bytes, field), ...); }, fields(value));
  }
}

template <typename T>
[[nodiscard]] std::string encode(const T& value) {
  std::string bytes;
  encode_into(bytes, value);
  return bytes;
}

// Empty unless the bytes are exactly one value. They may be anything.
template <typename T>
[[nodiscard]] std::optional<T> decode(std::string_view bytes) {
  ByteReader reader(bytes);
  T value{};
  decode_into(reader, value);
  if (reader.failed() || !reader.done()) return std::nullopt;
  return value;
}

}  // namespace bpfsamp::helper
