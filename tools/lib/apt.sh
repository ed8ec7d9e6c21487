# shellcheck shell=bash
# Reaches other Debian suites and architectures without touching this machine's package state.

debian_mirror=${DEBIAN_MIRROR:-http://deb.debian.org/debian}

# private_apt STATE_DIR SUITE ARCH APT_GET_ARGUMENT...: apt-get on a system with nothing installed.
# SUITE may be several, separated by spaces. Start with `update`; `install --download-only` then
# fills STATE_DIR/cache/archives. Exporting APT_CONFIG=STATE_DIR/apt.conf points apt-cache there too.
# With apt_type=deb-src, it knows source packages instead.
private_apt() {
  local state suite mirror
  state=$(realpath -m "$1")
  mkdir -p "$state"/{lists/partial,cache/archives/partial}
  touch "$state/status"
  for suite in $2; do
    mirror=$debian_mirror
    [[ $suite != *-security ]] || mirror+=-security
    echo "${apt_type:-deb} [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
  done >"$state/sources.list"
  cat >"$state/apt.conf" <<EOF
Dir::Etc::SourceList "$state/sources.list";
Dir::Etc::SourceParts "-";
Dir::State::Lists "$state/lists";
Dir::State::status "$state/status";
Dir::State::extended_states "$state/extended_states";
Dir::Cache "$state/cache";
APT::Architecture "$3";
APT::Architectures { "$3"; };
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
EOF
  APT_CONFIG=$state/apt.conf apt-get -qq "${@:4}"
}
