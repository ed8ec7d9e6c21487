#pragma once

#include <string_view>
#include <vector>

#include "base/result.h"

struct btf;

namespace bpfsamp {

// BTF, from which the programs learn where the kernel's fields are.
inline constexpr char kKernelTypes[] = "/sys/kernel/btf/vmlinux";
[[nodiscard]] Status require_kernel_types();
// For btf__free. Null on failure.
[[nodiscard]] btf* read_kernel_types();

// What the BPF programs need and a kernel's types do not show. Linux 6.1 has all of it, and so may
// an older kernel with backports.
[[nodiscard]] std::vector<std::string_view> features_missing_from(const btf& types);
// Fails if the running kernel is known to lack some, and names them. Reads its BTF.
[[nodiscard]] Status require_kernel_features();

// Whether the kernel completes a sample before BPF sees it, as it does from 6.3. Reads its BTF.
[[nodiscard]] bool kernel_prepares_samples();

// On some kernels bpf_probe_read_user in an interrupt can wait for a lock that the interrupted code
// holds, and hang the machine. That cannot be probed for, so this goes by the version.
// `descriptions` is uname's release and version and Ubuntu's signature, joined by spaces:
// distributions keep the upstream patch level only in the later ones.
[[nodiscard]] bool user_reads_can_hang(std::string_view descriptions);
[[nodiscard]] bool user_reads_can_hang_here();

}  // namespace bpfsamp
