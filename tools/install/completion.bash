# shellcheck shell=bash
# Completion for bpfsamp. The program itself knows the candidates.

_bpfsamp() {
  local words answer word settled
  # Not COMP_WORDS, which bash also splits at the colons of event names.
  read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
  [[ ${COMP_LINE:COMP_POINT-1:1} != ' ' ]] || words+=('')
  mapfile -t answer < <("$1" complete -- "${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  case ${answer[0]} in
  words)
    word=${words[-1]}
    settled=${word%"$2"} # Bash replaces only $2.
    answer=("${answer[@]:1}")
    answer=("${answer[@]%%$'\t'*}")
    COMPREPLY=("${answer[@]#"$settled"}")
    ;;
  "command $((${#words[@]} - 2))")
    compopt -o default 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -c -- "$2")
    ;;
  *) compopt -o default 2>/dev/null ;;
  esac
}
complete -F _bpfsamp bpfsamp
