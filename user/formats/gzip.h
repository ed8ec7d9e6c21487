#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "formats/sink.h"

namespace bpfsamp::formats {

// Compresses what `write` writes into `sink`.
void write_gzip(Sink& sink, const std::function<void(Sink&)>& write);

[[nodiscard]] inline bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }
// Fails if the result would have more than `limit` bytes.
[[nodiscard]] Result<std::string> gunzip(std::string_view bytes, size_t limit);

}  // namespace bpfsamp::formats
