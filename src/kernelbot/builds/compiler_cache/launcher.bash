#!/bin/bash -p
# shellcheck disable=SC2154  # hooks.py writes the settings.
# Runs one compilation through ccache or sccache, and leaves the record that the compiler would have left.
#
# Neither program sees all that decides a GPU object. Options reach the driver through variables and wrappers, and the
# preprocessor's output, by which they judge, lacks OpenMP's device pass. So two things are added:
#
#   The key     holds the commands that the driver says it would run.
#   A receipt   is stored with each object. It lists the files that the compiler read, with one checksum of them all.
#               An object is compiled again unless its receipt still holds.
#
# Where CCACHE_DISABLE, CCACHE_READONLY or SCCACHE_RECACHE is `kernelbot`, it is not the user's wish.

record=${0%/*/*/*}
job=$record/$$-$RANDOM$RANDOM
# shellcheck source=/dev/null
. "$record/cache/settings"

checksum() { sha256sum | cut -c-40; }

# choose_store OWN GIVEN CAPACITY. The build's own folder for the objects counts if it outlasts the build.
choose_store() {
  store=$1
  if [[ $mounted || $store != /* || $store == "$scratch"/* || $store == "$workspace"/* ]]; then
    store=$2
    [[ ! $3 ]] || export CCACHE_MAXSIZE=$3 SCCACHE_CACHE_SIZE=$3
  fi
  [[ $writable ]] && mkdir -p "$store" 2>/dev/null && [[ -w $store ]] || writable=
}

set_up_ccache() {
  program=$KERNELBOT_CCACHE
  [[ $CCACHE_DISABLE == kernelbot ]] || bypassed=yes
  [[ ${CCACHE_READONLY:-kernelbot} == kernelbot ]] || writable=
  choose_store "$CCACHE_DIR" "$ccache_folder" "$ccache_capacity"
  unset CCACHE_READONLY CCACHE_PREFIX CCACHE_NOCPP2
  export CCACHE_DIR=$store CCACHE_TEMPDIR=$scratch/temporary CCACHE_BASEDIR='' CCACHE_CPP2=1 CCACHE_REMOTE_STORAGE=''
  [[ $writable ]] || export CCACHE_READONLY=1 CCACHE_NOSTATS=1
}

set_up_sccache() {
  program=$KERNELBOT_SCCACHE
  [[ $SCCACHE_RECACHE == kernelbot ]] || bypassed=yes
  [[ $SCCACHE_LOCAL_RW_MODE != READ_ONLY || $CCACHE_READONLY == kernelbot ]] || writable=
  choose_store "$SCCACHE_DIR" "$sccache_folder" "$sccache_capacity"
  local name
  for name in "${!SCCACHE_@}"; do
    [[ $name == SCCACHE_@(CACHE_SIZE|SERVER_UDS|SERVER_PORT) ]] || unset "$name"
  done
  export SCCACHE_DIR=$store SCCACHE_CONF=/dev/null SCCACHE_SERVER_UDS SCCACHE_SERVER_PORT
  [[ $writable ]] || export SCCACHE_LOCAL_RW_MODE=READ_ONLY
  # sccache sets the time of each file that it reads, so on a read-only mount it would find nothing.
  [[ -w $store ]] || export SCCACHE_DIR=$scratch/sccache-copy
  # Clients that start at once would each start a server.
  { flock 9 && { [[ -e $record/sccache.started ]] || start_server; }; } 9>"$record/sccache.lock" >/dev/null 2>&1
  [[ -s $record/sccache.started ]] || bypassed=yes
}

start_server() {
  : >"$record/sccache.started"
  # Earlier releases know neither HIP, nor a key from outside, nor how only to read.
  [[ $("$program" --version) != 'sccache 0.'[0-7].* ]] || return
  [[ $SCCACHE_DIR == "$store" ]] || cp -a --reflink=auto "$store" "$SCCACHE_DIR" || rm -rf "$SCCACHE_DIR"
  "$program" --start-server 9>&- && echo yes >"$record/sccache.started"
}

# through_the_cache KEY COMMAND...
through_the_cache() (
  echo "$1" >"$job.key"
  [[ $program != "$KERNELBOT_CCACHE" ]] || unset CCACHE_DISABLE
  export CCACHE_EXTRAFILES=$job.key${CCACHE_EXTRAFILES:+:$CCACHE_EXTRAFILES} SCCACHE_C_CUSTOM_CACHE_BUSTER=$1
  # Both programs skip the preprocessor if the files read last time are the same, and so miss a new one that would be
  # found first. This variable counts for that shortcut alone, and has no effect on C, C++ and HIP.
  export OBJCPLUS_INCLUDE_PATH=/$layout
  export CC_PRINT_OPTIONS_FILE=$job.ran CC_PRINT_HEADERS_FILE=$job.read
  "$program" "${@:2}" >"$job.stdout" 2>"$job.stderr"
)

was_compiled() { grep -s '"-cc1"' "$job.ran" | grep -qv '"-E"'; }

# The commands without their temporary names, and the programs, libraries and sources that they name.
make_key() {
  local commands word previous inside=() outside=()
  commands=$(sed 's#/kernelbot-dry-run/[^",]*##g' "$job.dry")
  while read -r word; do
    if [[ -f $word && $previous != -@(o|MT|dependency-file|serialize-diagnostic-file|split-dwarf-*) ]]; then
      [[ $word == /* && $word != "$scratch"/* ]] && outside+=("$word") || inside+=("$word")
    fi
    previous=$word
  done < <(grep -o '"[^"]*"' <<<"$commands" | tr -d '"')
  {
    printf '%s\n' "$PWD" "$commands"
    # Where the driver packs offload code, its preprocessor shows only the host's pass.
    [[ $commands != *kind=@(openmp|hip)* ]] || echo "$layout"
    stat -Lc '%s %Y' -- "${outside[@]}"
    cat -- /dev/null "${inside[@]}"
  } 2>/dev/null | checksum
}

# It lies among the objects, so that the program counts and evicts it like them.
name_receipt() {
  local name
  name=$({ echo "$key" && cat -- "$object"; } | checksum)
  receipt=$store/${name:0:1}/${name:1:1}/$name.kernelbot
}

headers_checksum() (
  set -o pipefail
  xargs -rd '\n' sha256sum -- <"$job.headers" | checksum
)

receipt_holds() {
  local written found
  name_receipt
  { read -r written && cat >"$job.headers"; } <"$receipt" && found=$(headers_checksum) && [[ $found == "$written" ]]
}

write_receipt() {
  local found
  name_receipt
  found=$(headers_checksum) && mkdir -p "${receipt%/*}" || return
  cat - "$job.headers" <<<"$found" >"$receipt.${job##*/}" && mv "$receipt.${job##*/}" "$receipt"
}

# note KIND. An OpenMP kernel's symbol holds the inode of the file in which it is written.
note() {
  grep '^ "' "$job.dry" >"$job.commands"
  { printf '%s\n' "$source_file" && LC_ALL=C grep -aoE '__omp_offloading_[[:graph:]]+' -- "$object"; } >"$job.$1"
  [[ $1 != reused || $(<"$job.commands") != *kind=openmp* ]] || cp -- "$object" "$job.bitcode"
}

# A kernel from a header has to have one name in all objects, and so that of the present checkout.
has_only_its_own_kernels() {
  local inode
  printf -v inode %x "$(($(stat -Lc %i -- "$source_file") & 0xffffffff))"
  ! grep -aoE '__omp_offloading_[0-9a-f]+_[0-9a-f]+_' "$job.compiled" | grep -qv "${inode}_\$"
}

finish() {
  cat "$job.stdout"
  cat "$job.stderr" >&2
  rm -f "$job".{dry,key,ran,read,stdout,stderr}
  exit "$1"
}

while [[ ${1##*/} == ?(s)ccache ]]; do shift; done # The project has added a launcher of its own.
if [[ $0 == */sccache ]]; then
  [[ $1 != @(--version|-V) ]] || exec "$KERNELBOT_SCCACHE" "$@"
  set_up_sccache
  [[ $1 != --start-server ]] || exit 0
  [[ $1 != -* ]] || exec "$program" "$@"
else
  set_up_ccache
fi
[[ ! $bypassed && ! -e $record/unlogged ]] || exec "$@"
[[ " $* " == *' -c '* && $PWD != */CMakeFiles/CMake@(Scratch|Tmp)* ]] || exec "$@"
type -P sha256sum xargs >/dev/null || exec "$@"

mkdir -p "$scratch"/{kernelbot-dry-run,temporary}
TMPDIR=$scratch/kernelbot-dry-run "$@" '-###' >"$job.dry" 2>&1 </dev/null
if grep -q ^COLLECT_GCC= "$job.dry"; then # GCC has a single pass, and leaves no record in any case.
  through_the_cache "$(make_key)" "$@"
  finish $?
fi
# The last job writes the object, and the first reads the source.
object=$(sed -En 's/^ ".* "-(o" "|output=)([^"]*)".*/\2/p' "$job.dry" | tail -1)
source_file=$(sed -n '/"-cc1"/{s/.* "\([^"]*\)"$/\1/p;q}' "$job.dry")
[[ $object && $object != */kernelbot-dry-run/* && -f $source_file ]] || exec "$@"
[[ $source_file == /* ]] || source_file=$PWD/$source_file
key=$(make_key)

through_the_cache "$key" "$@"
status=$?
if ((status == 0)) && ! was_compiled; then
  if receipt_holds 2>/dev/null; then
    [[ ! $writable ]] || touch "$receipt"
    note reused
    finish 0
  fi
  CCACHE_RECACHE=1 SCCACHE_RECACHE=1 through_the_cache "$key" "$@"
  status=$?
fi
if ! was_compiled; then
  ((status == 0)) || exec "$@" # The fault may be the cache's.
  : >"$record/unlogged"        # This compiler keeps no log, so that no hit could be told from a miss.
  finish 0
fi
touch "$job.read"
sort -u "$job.read" | while read -r header; do
  [[ $header == /* ]] && echo "$header" || echo "$PWD/$header"
done >"$job.headers"
note compiled 2>/dev/null
((status == 0)) && [[ $writable ]] && has_only_its_own_kernels && write_receipt 2>/dev/null
finish $status
