#!/bin/bash -p
# Stands in for Meson, which adds a compiler cache only to compilers that it chose itself, and never to the custom
# targets that HIP needs. So the launcher is written into the commands that Meson has left for Ninja.

"$KERNELBOT_MESON" "$@" || exit
[[ $1 != @(compile|install|test|introspect|--internal|--version) ]] || exit 0
[[ $KERNELBOT_COMPILER_LAUNCHER =~ ^[[:alnum:]/._+-]+$ ]] || exit 0

find "${0%/.git/*}" -name .git -prune -o -name meson-private -prune -print0 | while read -rd '' private; do
  [[ ! -f ${private%/*}/build.ninja ]] || sed -Ei "
    /^rule (c|cpp)_COMPILER/ { n; /^ command = \S*ccache /! s|^ command = |&$KERNELBOT_COMPILER_LAUNCHER | }
    s#^ COMMAND = ((\S*/)?(hipcc|(amd)?clang(\+\+)?(-[0-9]+)?) (.* )?-c( |\$))# COMMAND = $KERNELBOT_COMPILER_LAUNCHER \1#
  " "${private%/*}/build.ninja"
done
