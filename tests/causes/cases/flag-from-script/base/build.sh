#!/bin/sh
set -e
gpu-hip -O3 "-ffp-contract=$(cat contract)" --offload-arch=gfx90a -fPIC -shared kernels.hip -o app
