# shellcheck shell=bash
# Installs what ./dev needs. System packages come from apt; Python ones go to .deps/ in the checkout.
venv=${root:?}/.deps/venv
tools=$venv/bin

is_installed() { [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

update_package_lists() {
  command -v apt-get >/dev/null || {
    echo "dev: this needs Debian or Ubuntu. Elsewhere, see Building in docs/architecture.md." >&2
    exit 1
  }
  [[ -n ${lists_are_fresh:-} ]] || as_root apt-get update -qq
  lists_are_fresh=1
}

install_system_packages() {
  local missing=() package
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  echo "dev: installing ${missing[*]}" >&2
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Boost's versions exclude each other, so one that is installed and new enough is kept.
find_boost() {
  [[ -z ${boost:-} ]] || return 0
  local pattern='^libboost1\.(8[1-9]|9[0-9])-dev'
  boost=$(dpkg-query --show --showformat='${Package} ${db:Status-Status}\n' 2>/dev/null | grep -E "$pattern installed" | head -n 1) || true
  if [[ -z $boost ]]; then
    update_package_lists
    boost=$(apt-cache pkgnames libboost1. | grep -E "$pattern$" | sort | head -n 1) || true
  fi
  [[ $boost =~ 1\.[0-9]+ ]] || {
    echo "dev: apt has no Boost 1.81 or later. Use Debian 12, Ubuntu 24.04, or later." >&2
    exit 1
  }
  boost=${BASH_REMATCH[0]}
}

# Each is NAME or NAME==VERSION. A stamp spares later runs the start of pip.
install_python_packages() {
  local missing=() package
  for package; do [[ -e $venv/stamps/$package ]] || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  echo "dev: installing ${missing[*]} into $venv" >&2
  if [[ ! -x $tools/pip ]]; then
    install_system_packages python3 python3-venv ca-certificates
    python3 -m venv "$venv"
  fi
  "$tools/pip" install --quiet --disable-pip-version-check "${missing[@]}" >&2
  mkdir -p "$venv/stamps"
  for package in "${missing[@]}"; do touch "$venv/stamps/$package"; done
}

# PERMUTED_NO_TOOLKIT=1 passes over an installed one, to try the wheels.
toolkit_root() {
  local folder
  [[ -z ${PERMUTED_NO_TOOLKIT:-} ]] || return 1
  for folder in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /usr; do
    if [[ -f $folder/include/nvrtc.h ]] && grep -qE '^#define CUDA_VERSION 1[2-9]' "$folder/include/cuda.h" 2>/dev/null; then
      echo "$folder"
      return
    fi
  done
  return 1
}

cuda_root() { toolkit_root || echo "$venv"/lib/python3*/site-packages/nvidia/cu13; }

install_build_tools() {
  find_boost
  install_system_packages g++ cmake ninja-build ccache mold git "libboost$boost-dev" libprotobuf-dev \
    protobuf-compiler libfmt-dev libspdlog-dev libcli11-dev nlohmann-json3-dev libssl-dev libseccomp-dev \
    libhiredis-dev libnghttp2-dev prometheus-cpp-dev zlib1g-dev libtomlplusplus-dev libhwy-dev
  toolkit_root >/dev/null || install_python_packages nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96
}

install_python_headers() {
  python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
    install_system_packages python3-dev
}

# PyPI's PyTorch brings gigabytes of CUDA, so the one for the CPU comes from conda-forge. Without
# micromamba, the tests that need it skip.
frameworks=$root/.deps/frameworks
install_frameworks() {
  # PyTorch's operator samples need expecttest, and torchao has the references for quantising.
  local packages=(jax einops pytest expecttest safetensors torchao==0.18.0) version
  [[ $(cat "$frameworks/stamp" 2>/dev/null) != "${packages[*]}" ]] && command -v micromamba >/dev/null || return 0
  echo "dev: installing PyTorch and JAX into $frameworks" >&2
  version=$("$tools/python" -c 'import sysconfig; print(sysconfig.get_python_version())')
  micromamba create --quiet --yes --prefix "$frameworks" --channel conda-forge "python=$version" \
    'pytorch-cpu>=2.10' 'libblas=*=*openblas' pip >&2
  "$frameworks/bin/pip" install --quiet --disable-pip-version-check "${packages[@]}" >&2
  echo "${packages[*]}" >"$frameworks/stamp"
}

frameworks_python() {
  if [[ -e $frameworks/stamp ]]; then echo "$frameworks/bin/python"; else echo "$tools/python"; fi
}

# Debian's docker-compose and kubectl are too old for the files in deploy/, so without micromamba their
# tests skip. Its Redis serves as well as Valkey.
programs=$root/.deps/programs
install_programs() {
  if ! command -v micromamba >/dev/null; then
    command -v valkey-server >/dev/null || install_system_packages redis-server
  elif [[ ! -e $programs/stamp || ! -e $programs/bin/grpcurl ]]; then
    echo "dev: installing Valkey, docker-compose, kubectl and grpcurl into $programs" >&2
    micromamba create --quiet --yes --prefix "$programs" --channel conda-forge valkey-server \
      docker-compose kubernetes-client grpcurl >&2
    touch "$programs/stamp"
  fi
}

install_test_tools() {
  find_boost
  install_system_packages "libboost-context$boost-dev" libgtest-dev libgmock-dev curl openssl systemd valgrind
  install_python_packages numpy einops pytest ml_dtypes nanobind==2.15.0 protobuf prometheus-client redis \
    connectrpc==0.13.0 protoc-gen-connectrpc==0.13.0 protoc-gen-py==0.7.0 kubernetes-validate==1.37.0 pyyaml \
    grpcio grpcio-tools grpcio-health-checking grpcio-reflection cuda-bindings h2
  install_python_headers
  install_frameworks
  install_programs
}

# clang-format's output changes between versions, so it is pinned.
install_lint_tools() {
  install_system_packages clang-tidy
  install_python_packages clang-format==18.1.8 ruff==0.14.0 mypy==1.18.2 numpy
}
