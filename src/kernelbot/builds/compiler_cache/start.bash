# shellcheck shell=bash
# Read by the build's shell after `setup`. It leads every call of ccache and sccache to launcher.bash.
#
#   . start FOLDER AUTOMATIC CCACHE SCCACHE    The last two are the programs' paths, where they are known.

kernelbot_start() {
  local folder=$1 automatic=$2 name meson
  KERNELBOT_CCACHE=${3:-$(type -P ccache || :)} KERNELBOT_SCCACHE=${4:-$(type -P sccache || :)}
  export KERNELBOT_CCACHE KERNELBOT_SCCACHE

  # A call that gets past the launcher reuses nothing, and leaves nothing that the project's own builds would reuse.
  export CCACHE_DISABLE=${CCACHE_DISABLE:-kernelbot} SCCACHE_RECACHE=${SCCACHE_RECACHE:-kernelbot}
  export SCCACHE_C_CUSTOM_CACHE_BUSTER=kernelbot
  [[ -x /bin/bash ]] || return 0

  if [[ $KERNELBOT_CCACHE ]]; then
    # Even when it is disabled, ccache hands its command to the prefix: by whatever name or path it was called.
    export CCACHE_PREFIX=$folder/ccache/kernelbot-ccache
    [[ $folder != *[[:space:]]* ]] || export CCACHE_PREFIX=kernelbot-ccache PATH=$PATH:$folder/ccache
  fi
  if [[ $KERNELBOT_SCCACHE ]]; then
    export PATH=$folder/sccache:$PATH
    for name in CC CXX HIPCC HIPCXX CMAKE_{C,CXX,HIP}_COMPILER_LAUNCHER; do
      [[ ${!name-} != "$KERNELBOT_SCCACHE"* ]] || export "$name=sccache${!name#"$KERNELBOT_SCCACHE"}"
    done
  fi

  export KERNELBOT_COMPILER_LAUNCHER=${KERNELBOT_CCACHE:-${KERNELBOT_SCCACHE:+$folder/sccache/sccache}}
  [[ $automatic && $KERNELBOT_COMPILER_LAUNCHER ]] || return 0
  for name in CMAKE_{C,CXX,HIP}_COMPILER_LAUNCHER; do
    export "$name=${!name-$KERNELBOT_COMPILER_LAUNCHER}"
  done
  if meson=$(type -P meson); then
    export KERNELBOT_MESON=$meson PATH=$folder/meson:$PATH
  fi
}

kernelbot_start "$@"
