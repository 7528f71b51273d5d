#!/usr/bin/env bash
# wheel.sh CUDA_ROOT PYTHON_VERSION..: builds a manylinux_2_28 wheel for each version into dist/, and
# checks it. The compiler and the libraries are conda-forge's, which are built for an old glibc.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$root/.deps/wheel
toolchain=$work/toolchain
cuda=$1
shift

# These end up in the wheel, so their notices do too.
bundled=(libboost-headers=1.84 fmt=9 spdlog=1.11 cli11=2.3 nlohmann_json tomlplusplus openssl libhiredis
  libseccomp libzlib libnghttp2)
highway=1.0.3
highway_sha256=566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e
prometheus=1.0.1
prometheus_sha256=593e028d401d3298eada804d252bc38d8cab3ea1c9e88bcd72095281f85e6d16
protobuf=3.21.12
protobuf_sha256=930c2c3b5ecc6c9c12615cf5ad93f1cd6e12d0aba862b572e076259970ac3a53

make_environment() {
  [[ -e $1/stamp ]] && return
  micromamba create --quiet --yes --prefix "$1" --channel conda-forge "${@:2}"
  touch "$1/stamp"
}

# build_static NAME VERSION SHA256 PACKAGE [OPTION..]: from the source that Debian keeps beside PACKAGE.
build_static() {
  [[ -e $work/$1/stamp ]] && return
  local package archive=$work/$1.tar.gz source=$work/$1-$2
  package=$(apt-get download --print-uris "$4" | cut -d "'" -f 2)
  curl --fail --silent --show-error --location --output "$archive" "${package%/*}/$1_$2.orig.tar.gz"
  sha256sum --check --quiet <<<"$3 $archive"
  tar -xzf "$archive" -C "$work"
  cmake -S "$source" -B "$source/build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=MinSizeRel \
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_INSTALL_PREFIX="$work/$1" -DCMAKE_INSTALL_LIBDIR=lib "${@:5}"
  cmake --build "$source/build" --parallel "$(nproc)" --target install >/dev/null
  touch "$work/$1/stamp"
}

# copy_notices ENVIRONMENT PACKAGE
copy_notices() {
  local record
  record=$(grep --files-with-matches "\"name\": \"$2\"" "$1"/conda-meta/*.json)
  record=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["extracted_package_dir"])' <"$record")
  cp -r "$record/info/licenses" "$work/notices/$2"
}

# gather_notices ENVIRONMENT PYTHON_VERSION
gather_notices() {
  rm -rf "$work/notices"
  mkdir -p "$work/notices/"{protobuf,highway,prometheus-cpp,nanobind,libstdc++}
  for package in "${bundled[@]}"; do copy_notices "$toolchain" "${package%=*}"; done
  cp "$toolchain/share/licenses/libstdc++"/* /usr/share/common-licenses/GPL-3 "$work/notices/libstdc++"
  cp "$work/protobuf-$protobuf/LICENSE" "$work/notices/protobuf"
  cp "$work/highway-$highway/LICENSE" "$work/notices/highway"
  cp "$work/prometheus-cpp-$prometheus/LICENSE" "$work/notices/prometheus-cpp"
  cp "$1/lib/python$2"/site-packages/nanobind-*.dist-info/licenses/* "$work/notices/nanobind"
}

build_wheel() {
  local python=$work/python$1
  make_environment "$python" "python=$1" pip libstdcxx  # NumPy needs one that runs on the old glibc.
  "$python/bin/pip" install --quiet --disable-pip-version-check --root-user-action=ignore scikit-build-core 'nanobind<3' auditwheel
  gather_notices "$python" "$1"
  rm -rf "$work/plain"
  # CMake cannot follow the padded run path that it gives a program before installing it.
  "$python/bin/pip" wheel --no-deps --no-build-isolation --wheel-dir "$work/plain" "$root" \
    -Cbuild-dir="$work/build$1" -Cwheel.py-api=cp312 -Ccmake.define.PERMUTED_PORTABLE=ON \
    -Ccmake.define.PERMUTED_NOTICES="$work/notices" -Ccmake.define.PERMUTED_CUDA_ROOT="$cuda" \
    -Ccmake.define.CMAKE_BUILD_WITH_INSTALL_RPATH=ON -Ccmake.define.Protobuf_PROTOC_EXECUTABLE="$work/protoc/bin/protoc"
  "$python/bin/auditwheel" repair --only-plat --plat "manylinux_2_28_$(uname -m)" --wheel-dir "$work/plain/tagged" "$work"/plain/*.whl
  "$python/bin/python" "$root/scripts/check_wheel.py" "$work"/plain/tagged/*.whl "$toolchain/$triple/sysroot"
  mkdir -p "$root/dist"
  mv --verbose "$work"/plain/tagged/*.whl "$root/dist"
}

triple=$(uname -m)-conda-linux-gnu
platform=linux-$(uname -m | sed s/x86_//)
make_environment "$toolchain" "gxx_$platform=12" "sysroot_$platform=2.28" cmake=3 ninja patchelf \
  libboost-devel libopenssl-static zlib "${bundled[@]}"
make_environment "$work/protoc" "libprotobuf=$protobuf"
export CC=$toolchain/bin/$triple-gcc CXX=$toolchain/bin/$triple-g++ PATH=$toolchain/bin:$PATH
export CMAKE_PREFIX_PATH=$work/protobuf:$work/highway:$work/prometheus-cpp:$toolchain
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$root
CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL
# conda-forge's static Protobuf needs a shared Abseil, and the other two are only shared there.
build_static protobuf "$protobuf" "$protobuf_sha256" libprotobuf-dev -Dprotobuf_BUILD_TESTS=OFF \
  -Dprotobuf_WITH_ZLIB=OFF -Dprotobuf_BUILD_PROTOC_BINARIES=OFF
build_static highway "$highway" "$highway_sha256" libhwy-dev -DBUILD_TESTING=OFF -DHWY_ENABLE_TESTS=OFF \
  -DHWY_ENABLE_CONTRIB=OFF -DHWY_ENABLE_EXAMPLES=OFF
# Of its contrib, which takes minutes to build, we need only this header.
install -D -p -m 644 {"$work/highway-$highway","$work/highway/include"}/hwy/contrib/math/math-inl.h
build_static prometheus-cpp "$prometheus" "$prometheus_sha256" prometheus-cpp-dev -DENABLE_PULL=OFF \
  -DENABLE_PUSH=OFF -DENABLE_TESTING=OFF
for version; do build_wheel "$version"; done
