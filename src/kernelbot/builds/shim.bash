#!/bin/bash -p
# Stands between a compiler's driver and a program that the driver runs, and notes the real command.
# record.py copies this file into a build's record, under the name of each such program.

name=${0##*/}
record=${0%/*/*}
job=$record/$$-$RANDOM$RANDOM

# Without this file, the driver would have looked beside itself and then on PATH.
driver=$(command -p readlink "/proc/$PPID/exe")
real=${driver%/*}/$name
[[ -x $real ]] || real=$name

output='' previous=''
for argument; do
  [[ $previous == -o ]] && output=$argument
  previous=$argument
done

# Runs an OpenMP link without kernelbot's flags, unless the project passes the option itself. Only now are all the
# link's inputs certain to exist. The real link comes afterwards, so that the files written on the side are its own.
link_as_shipped() {
  local mark option count argument previous='' plain=() is_flagged=''
  read -r mark option count <"$record/relink"
  for argument; do
    if [[ $argument == *"--defsym=$mark=1" ]]; then
      plain=("${plain[@]:0:${#plain[@]}-count}")
      is_flagged=yes
    elif [[ $previous == -o ]]; then
      plain+=("$job.shipped")
    else
      plain+=("$argument")
    fi
    previous=$argument
  done
  if [[ $is_flagged && $output && ${plain[*]} == *omptarget* && ${plain[*]} != *"$option"* ]]; then
    CC_PRINT_OPTIONS_FILE=/dev/null "$real" "${plain[@]}" || command -p rm -f "$job.shipped"
  fi
}

case $name in
  flang*)
    printf '%s\0' "$PWD" "$real" "$@" 2>/dev/null >"$job.flang"
    exec "$real" "$@"
    ;;
  clang-linker-wrapper)
    link_as_shipped "$@" >/dev/null 2>&1
    CC_PRINT_OPTIONS_FILE=$job.device "$real" "$@" || exit
    if [[ -f $output ]]; then
      # The build may go on to move or strip the program. Its kernels' names still tell which link made it.
      LC_ALL=C command -p grep -aoE '__omp_offloading_[[:graph:]]+' "$output" >"$job.kernels"
      printf '%s\0' "$PWD" "$real" "$@" >"$job.link"
    fi 2>/dev/null
    ;;
  *)
    "$real" "$@" || exit
    [[ $* == *kind=openmp* && -f $output ]] && command -p cp "$output" "$job.bitcode" 2>/dev/null
    ;;
esac
exit 0
