#compdef bpfsamp
# The program itself knows the candidates.

local -a answer
answer=("${(@f)$(${(Q)words[1]} complete -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
case $answer[1] in
words)
  answer=("${(@)${(@)answer[2,-1]//:/\\:}/$'\t'/:}")
  _describe bpfsamp answer
  ;;
command*)
  local -i skipped=$((${answer[1]#command } + 1))
  shift skipped words
  ((CURRENT -= skipped))
  _normal
  ;;
*)
  compset -P '--*='
  _files
  ;;
esac
