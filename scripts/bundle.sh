#!/usr/bin/env bash
# bundle.sh BUILD DIR: copies the programs, the GPU tests and every library that they need but libc's
# own into DIR. It then runs on any machine with the NVIDIA driver, NVRTC and as new a glibc.
set -euo pipefail
build=$1
bundle=$2
root=$(dirname "${BASH_SOURCE[0]}")/..

mkdir -p "$bundle/lib" "$bundle/bench"
for name in permuted "$(readlink "$build/libpermuted.so")" gpu_tests latency cache_scale calibrate calls second_process soak example_{transpose,reduce,row_sums,port}; do
  [[ -e $build/$name ]] || continue
  strip -o "$bundle/$name" "$build/$name"
  # Unlike a run path, this kind also serves the libraries' own needs.
  # shellcheck disable=SC2016
  patchelf --force-rpath --set-rpath '$ORIGIN/lib:$ORIGIN' "$bundle/$name"
  ldd "$build/$name" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|cuda|permuted)\.so/ { print $3 }' |
    xargs --no-run-if-empty cp --dereference --update --target-directory="$bundle/lib"
done
cp "$root"/bench/cases/*.jsonl "$root"/bench/*.py "$bundle/bench"
cp -r "$build/examples" "$bundle"
echo "$bundle holds $(du -sh "$bundle" | cut -f 1). There, run ./gpu_tests and ./permuted bench bench/bench.jsonl"
