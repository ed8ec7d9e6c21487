# shellcheck shell=bash
# Programs of which Debian lacks the version that a test needs.

# conda_install FOLDER PACKAGE...: from conda-forge, unless the folder has them already.
conda_install() {
  [[ ! -d $1/conda-meta ]] || return 0
  command -v micromamba >/dev/null || {
    echo "${0##*/}: micromamba is missing; see https://mamba.readthedocs.io" >&2
    exit 1
  }
  echo "Installing ${*:2}" >&2
  micromamba create --quiet --yes --override-channels -c conda-forge -p "$1" "${@:2}" >&2
}
