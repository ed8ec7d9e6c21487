# shellcheck shell=bash
# Shared by the scripts in tools/: installs missing Debian packages and builds.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build_dir=${BPFSAMP_BUILD_DIR:-$root/build}

as_root() {
  if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

# install_packages LIST...: each list is a file with one package a line.
install_packages() {
  local wanted missing
  wanted=$(sort -u "$@")
  # shellcheck disable=SC2016 # The format is dpkg's, not the shell's.
  mapfile -t missing < <(dpkg-query -W -f '${db:Status-Status} ${Package}\n' |
    sed -n 's/^installed //p' | sort -u | comm -13 - <(echo "$wanted"))
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  as_root apt-get -qq update >&2 || true # An unrelated source may be unreachable.
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2 </dev/null
  # Debian starts a server as it installs it. The tests start their own, on loopback.
  local package
  for package in "${missing[@]}"; do
    [[ -d /run/systemd/system && $package =~ ^(prometheus|postgresql) ]] || continue
    as_root systemctl disable --now "${BASH_REMATCH[1]}" >&2 || true
  done
}

# configure CMAKE_OPTION...
configure() {
  cmake -S "$root" -B "$build_dir" -G Ninja --log-level=WARNING "$@" >&2
}

# build [TARGET...]: silent if there is nothing to do.
build() {
  [[ -f $build_dir/build.ninja ]] || configure -DBPFSAMP_TESTS=OFF
  ninja -C "$build_dir" -j "$(nproc)" "$@" </dev/null |
    sed -u -e '/^ninja: \(Entering\|no work\)/d' -e '/Re-checking globbed/d' >&2
}
