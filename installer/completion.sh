# shellcheck shell=bash
# Bash completion for all five programs, from their own help.

_dbenterprise_complete() {
  local word command=() commands choices
  commands=$("$1" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\+\) .*/\1/p')
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if ((${#command[@]} == 0)) && [[ $'\n'$commands$'\n' == *$'\n'"$word"$'\n'* ]]; then command=("$word"); fi
  done
  if [[ $2 == -* ]]; then
    choices=$({ "$1" --help; "$1" "${command[@]}" --help; } | sed -n 's/^  \(-h,\)\?\(--[a-z-]\+\).*/\2/p' | sort -u)
  elif ((${#command[@]} == 0)) && [[ $3 != --* ]]; then
    choices=$commands
  fi
  mapfile -t COMPREPLY < <(compgen -W "${choices:-}" -- "$2")
}

complete -o default -F _dbenterprise_complete dbenterprise dbdirector dbserver dbclient enumdisk
