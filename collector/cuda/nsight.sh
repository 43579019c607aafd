#!/bin/sh
# Stands before ncu and ncu-ui on the PATH of an armed shell: Nsight Compute refuses to run while
# CUDA_INJECTION64_PATH is set, whatever it names.
case ${CUDA_INJECTION64_PATH-} in */libgputime.so) unset CUDA_INJECTION64_PATH ;; esac
case ${NVTX_INJECTION64_PATH-} in */libgputime.so) unset NVTX_INJECTION64_PATH ;; esac
name=${0##*/}
set -f
IFS=:
for folder in $PATH; do
  case $folder in */gputime/lib/nsight) continue ;; esac
  [ -f "${folder:-.}/$name" ] && [ -x "${folder:-.}/$name" ] && exec "${folder:-.}/$name" "$@"
done
echo "$name: command not found" >&2
exit 127
