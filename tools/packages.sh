# shellcheck shell=bash
# shellcheck disable=SC2034
# The Debian 12 and Ubuntu 24.04 packages that tensorc needs. Sourced by the scripts that install them, and by pip's build.

build_packages=(
  g++ cmake ninja-build pkgconf
  llvm-19-dev libzstd-dev zlib1g-dev libopenblas-dev libopenblas-pthread-dev libpthreadpool-dev
  ocl-icd-opencl-dev libclblast-dev libdlpack-dev libfmt-dev libxxhash-dev libcli11-dev nlohmann-json3-dev libzip-dev
  libcsv-dev libfast-float-dev libhwy-dev
)
test_packages=(
  ccache git doctest-dev libeigen3-dev pocl-opencl-icd mesa-vulkan-drivers libvulkan1
  python3-dev python3-numpy python3-scipy python3-pytest python3-venv
)
sanitizer_packages=(clang-19 libclang-rt-19-dev)
lint_packages=(clang-format-19 clang-tidy-19 shellcheck)

# Prints those of the given packages that are not installed, one on each line.
missing_packages() {
  local package
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2> /dev/null) == installed* ]] ||
      echo "$package"
  done
}

# Installs those of the given packages that are missing, and says so.
install_packages() {
  if ! command -v apt-get > /dev/null; then
    echo "This is not Debian or Ubuntu. Assuming that you have the equivalents of: $*" >&2
    return
  fi

  local missing as_root=()
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0

  echo "Installing the missing packages: ${missing[*]}"
  if ((EUID != 0)); then
    if ! command -v sudo > /dev/null; then
      echo "That needs root, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# Each argument is COMMAND:PACKAGE, for a part of Rust. One that already works, as from rustup, is used as it is.
install_rust() {
  local part missing=()
  for part in "$@"; do
    "${part%:*}" --version &> /dev/null || missing+=("${part#*:}")
  done
  ((${#missing[@]} > 0)) || return 0
  if command -v rustup > /dev/null; then
    rustup component add "${missing[@]#rust-}" # Its commands would hide those of the packages.
  else
    install_packages "${missing[@]}"
  fi
}

# The Python that builds and tests the Python package. An environment that is already there is used as it is.
python_env=build/python-env

# Installs the package's requirements there, and any others that are given.
install_python_packages() {
  [[ -x $python_env/bin/python ]] || /usr/bin/python3 -m venv $python_env
  $python_env/bin/python -m pip install --quiet --disable-pip-version-check -r tests/python/requirements.txt "$@"
}

# The same, with PyTorch and JAX. PyPI's PyTorch for Linux brings gigabytes of CUDA, so a new environment takes them from
# conda-forge where it can.
install_python_packages_with_frameworks() {
  if [[ ! -x $python_env/bin/python ]] && command -v micromamba > /dev/null; then
    micromamba create --yes --quiet --prefix "$PWD/$python_env" --channel conda-forge \
      python=3.12 pip pytorch-cpu jax 'jaxlib=*=cpu*'
  fi
  install_python_packages torch jax
}

# Configures a build of everything, with any other CMake options that are given.
configure() {
  cmake --preset default -DTENSORC_BUILD_TESTS=ON -DTENSORC_BUILD_PYTHON=ON \
    -DPython_EXECUTABLE="$PWD/$python_env/bin/python" "$@"
}
