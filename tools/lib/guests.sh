# shellcheck shell=bash
# Where the guests' kernels are kept. Each folder of $guest_cache/ARCH is named after a kernel
# series and holds `kernel`, `headers` and `release`.

# shellcheck disable=SC2034 # The scripts that source this file use them.
guest_cache=${XDG_CACHE_HOME:-$HOME/.cache}/bpfsamp
guest_arch=${BPFSAMP_GUEST_ARCH:-$(dpkg --print-architecture)}
