# shellcheck shell=bash
# shellcheck disable=SC2034
# The Debian 12 and Ubuntu 24.04 packages that tensorc needs. Sourced by the scripts that install them.

build_packages=(
  g++ cmake ninja-build pkgconf
  llvm-19-dev libzstd-dev zlib1g-dev libopenblas-dev libpthreadpool-dev
  libdlpack-dev libfmt-dev libxxhash-dev libcli11-dev nlohmann-json3-dev libzip-dev
)
test_packages=(ccache git doctest-dev python3-numpy python3-pytest)
lint_packages=(clang-format-19 clang-tidy-19 python3-venv shellcheck)

# Installs those of the given packages that are missing, and says so.
install_packages() {
  if ! command -v apt-get > /dev/null; then
    echo "This is not Debian or Ubuntu. Assuming that you have the equivalents of: $*" >&2
    return
  fi

  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2> /dev/null) == installed* ]] ||
      missing+=("$package")
  done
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
