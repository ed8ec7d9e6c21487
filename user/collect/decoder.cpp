#include "collect/decoder.h"

#include <linux/perf_event.h>

#include "bpfsamp/code_address.h"

namespace bpfsamp::collect {

RecordView::RecordView(const RecordFormat& format, std::span<const std::byte> its_bytes)
    : head(*reinterpret_cast<const record*>(its_bytes.data())),
      bytes(its_bytes),
      key(reinterpret_cast<const __u64*>(&head + 1), format.key_area),
      kernel_frames(key.data() + key.size(), head.kernel_frames),
      known_frames(kernel_frames.data() + kernel_frames.size(),
                   head.user_frames - head.guessed_frames),
      guessed_frames(known_frames.data() + known_frames.size(), head.guessed_frames),
      script_words(guessed_frames.data() + guessed_frames.size(), head.script_words),
      rest(bytes.subspan(
          sizeof head +
          ((key.size() + head.kernel_frames + head.user_frames + head.script_words) * 8))) {}

void decode(const RecordFormat& format, const RecordView& record, Decoded& decoded) {
  const ::record& head = record.head;
  decoded.fate = Fate::kCounted;
  decoded.time_ns = head.time;
  decoded.words.assign(record.key.begin(),
                       record.key.begin() + static_cast<ptrdiff_t>(format.key_words));
  decoded.kernel_frames.clear();
  for (const uint64_t address : record.kernel_frames) {
    if (address >= static_cast<uint64_t>(PERF_CONTEXT_MAX) || !code_is_kernel(address)) continue;
    decoded.kernel_frames.push_back(decoded.kernel_frames.empty() ? address : address - 1);
  }
  decoded.is_kernel_stack_cut = head.kernel_frames >= format.max_kernel_frames;
  decoded.user_frames.assign(record.known_frames.begin(), record.known_frames.end());
  decoded.end = static_cast<walk_end>(head.walk_end);
  decoded.precise_leaf = format.has_precise_leaf[head.event] ? head.leaf : 0;
  decoded.hist_value =
      head.slot == NO_SLOT ? std::optional<uint64_t>(head.hist_value) : std::nullopt;
}

}  // namespace bpfsamp::collect
