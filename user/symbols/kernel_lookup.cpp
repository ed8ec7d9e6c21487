#include "symbols/kernel_lookup.h"

#include <bpf/bpf.h>

#include <array>
#include <cstring>
#include <vector>

#include "base/text.h"

namespace bpfsamp::symbols {
namespace {

// The program's context: the address goes in, and its text comes back in the same place.
constexpr int16_t kKernelTextBytes = 504;
using KernelQuery = std::array<char, kKernelTextBytes>;

// The helper takes its format only from a frozen map.
Result<Fd> make_format_map() {
  constexpr std::array<char, 8> kFormat{"%pS"};
  const uint32_t key = 0;
  const bpf_map_create_opts options{.sz = sizeof options, .map_flags = BPF_F_RDONLY_PROG};
  Fd map(bpf_map_create(BPF_MAP_TYPE_ARRAY, "bpfsamp_format", sizeof key, kFormat.size(), 1,
                        &options));
  if (!map.valid() || bpf_map_update_elem(map.get(), &key, kFormat.data(), BPF_ANY) != 0 ||
      bpf_map_freeze(map.get()) != 0) {
    return system_failure("cannot create a BPF map");
  }
  return map;
}

// Older kernels let helpers write to the stack but not to the context, hence the copies.
std::vector<bpf_insn> lookup_instructions(int format_map) {
  constexpr int16_t kAddress = -8;
  constexpr int16_t kText = kAddress - kKernelTextBytes;
  constexpr uint8_t kContext = BPF_REG_6;
  constexpr uint8_t kStack = BPF_REG_10;
  constexpr uint8_t kMove = BPF_ALU64 | BPF_MOV | BPF_X;
  constexpr uint8_t kSet = BPF_ALU64 | BPF_MOV | BPF_K;
  constexpr uint8_t kAdd = BPF_ALU64 | BPF_ADD;
  std::vector<bpf_insn> code{{kMove, kContext, BPF_REG_1}};
  const auto copy = [&](uint8_t to, int to_offset, uint8_t from, int from_offset, int size) {
    for (int i = 0; i < size; i += 8) {
      code.push_back(
          {BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_0, from, static_cast<int16_t>(from_offset + i)});
      code.push_back(
          {BPF_STX | BPF_MEM | BPF_DW, to, BPF_REG_0, static_cast<int16_t>(to_offset + i)});
    }
  };
  copy(kStack, kAddress, kContext, 0, 8);
  copy(kStack, kText, kContext, 0, kKernelTextBytes);
  // bpf_snprintf(text, sizeof text, format, &address, sizeof address)
  code.insert(code.end(),
              {{kMove, BPF_REG_1, kStack},
               {kAdd, BPF_REG_1, 0, 0, kText},
               {kSet, BPF_REG_2, 0, 0, kKernelTextBytes},
               {BPF_LD | BPF_IMM | BPF_DW, BPF_REG_3, BPF_PSEUDO_MAP_VALUE, 0, format_map},
               {},
               {kMove, BPF_REG_4, kStack},
               {kAdd, BPF_REG_4, 0, 0, kAddress},
               {kSet, BPF_REG_5, 0, 0, 8},
               {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_snprintf}});
  copy(kContext, 0, kStack, kText, kKernelTextBytes);
  code.insert(code.end(), {{kSet, BPF_REG_0}, {BPF_JMP | BPF_EXIT}});
  return code;
}

// A system call without arguments has one body for both ABIs, and the kernel names it for the
// 32-bit one.
std::string native_call_name(std::string name) {
  constexpr std::string_view kPrefix = "__ia32_sys_";
  constexpr std::string_view kShared =
      " fork vfork getpid getppid gettid getuid geteuid getgid getegid getpgrp setsid pause sync "
      "sched_yield munlockall vhangup inotify_init restart_syscall rt_sigreturn ";
  if (!name.starts_with(kPrefix)) return name;
  const std::string call = name.substr(kPrefix.size());
  return kShared.find(' ' + call + ' ') == std::string_view::npos ? name : "__x64_sys_" + call;
}

}  // namespace

Result<KernelLookup> KernelLookup::load() {
  const Fd format = TRY(make_format_map());
  const std::vector<bpf_insn> code = lookup_instructions(format.get());
  bpf_prog_load_opts options{.sz = sizeof options, .prog_flags = BPF_F_SLEEPABLE};
  Fd program(bpf_prog_load(BPF_PROG_TYPE_SYSCALL, "bpfsamp_names", "Dual MIT/GPL", code.data(),
                           code.size(), &options));
  if (!program.valid()) return system_failure("cannot load the BPF program that looks them up");
  return KernelLookup(std::move(program));
}

std::optional<KernelSymbol> KernelLookup::find(uint64_t address) const {
  KernelQuery query{};
  memcpy(query.data(), &address, sizeof address);
  bpf_test_run_opts run{.sz = sizeof run, .ctx_in = query.data(), .ctx_size_in = sizeof query};
  if (bpf_prog_test_run_opts(program_.get(), &run) != 0) return std::nullopt;
  return parse({query.data(), strnlen(query.data(), query.size())});
}

std::optional<KernelSymbol> KernelLookup::parse(std::string_view text) {
  // An unknown address comes back as a bare number, which must not become a name.
  if (text.empty() || text.starts_with("0x")) return std::nullopt;
  const size_t plus = text.find("+0x");
  KernelSymbol symbol{native_call_name(std::string(text.substr(0, plus)))};
  if (plus == std::string_view::npos) return symbol;  // A long name filled the buffer.
  text.remove_prefix(plus + 1);
  symbol.offset = parse_number(text.substr(0, text.find('/'))).value_or(0);
  if (const size_t open = text.find('['); open != std::string_view::npos) {
    symbol.module = text.substr(open + 1, text.find_first_of(" ]", open) - open - 1);
  }
  return symbol;
}

}  // namespace bpfsamp::symbols
