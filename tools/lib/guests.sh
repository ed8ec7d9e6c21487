# shellcheck shell=bash
# Where the guests' kernels are kept. Each folder of $guest_cache/ARCH is named after a kernel
# series and holds `kernel` and `release`.

# shellcheck disable=SC2034 # The scripts that source this file use them.
guest_cache=${XDG_CACHE_HOME:-$HOME/.cache}/bpfsamp
guest_arch=${BPFSAMP_GUEST_ARCH:-$(dpkg --print-architecture)}

# For another architecture than this machine's, tools/fetch-sysroot adds these beside the kernels.
sysroot=''
[[ $guest_arch == "$(dpkg --print-architecture)" ]] || sysroot=$guest_cache/$guest_arch/sysroot
newer_qemu=$guest_cache/$guest_arch/qemu
