#include "binary/signal_return.h"

#include <elf.h>

#include <string>

namespace bpfsamp::binary {
namespace {

using std::string_view_literals::operator""sv;

struct Trampoline {
  uint16_t machine;
  std::string_view code;  // Loads the number of sigreturn, and makes the system call.
  std::string_view name;
};
constexpr Trampoline kTrampolines[] = {
    {EM_X86_64, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv, "__restore_rt"},
    {EM_X86_64, "\xb8\x0f\0\0\0\x0f\x05"sv, "__restore_rt"},
    {EM_386, "\xb8\xad\0\0\0\xcd\x80"sv, "__restore_rt"},
    {EM_386, "\x58\xb8\x77\0\0\0\xcd\x80"sv, "__restore"},
    {EM_AARCH64, "\x68\x11\x80\xd2\x01\0\0\xd4"sv, "__restore_rt"},
};
constexpr uint64_t kLongestTrampoline = 9;

}  // namespace

std::optional<SignalReturn> find_signal_return(const FileRange& file, uint16_t machine,
                                               uint64_t offset) {
  const uint64_t first = offset - std::min(offset, kLongestTrampoline);
  const std::string around = file.bytes(first, (2 * kLongestTrampoline) + 1);
  for (const Trampoline& trampoline : kTrampolines) {
    const size_t at = trampoline.machine == machine ? around.rfind(trampoline.code) : around.npos;
    if (at != around.npos && offset + 1 - (first + at) <= trampoline.code.size()) {
      return SignalReturn{first + at, trampoline.name};
    }
  }
  return std::nullopt;
}

}  // namespace bpfsamp::binary
