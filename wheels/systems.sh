# What build.sh and check.sh share: the systems, and getting a Python and packages for one.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
home=$PWD/build/wheels
SYSTEMS=(linux linux-arm windows macos)
export PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1

describe() {
  case $1 in
    linux) set -- Linux x86_64-linux-gnu.2.28 linux-64 manylinux_2_28_x86_64 ;;
    linux-arm) set -- Linux aarch64-linux-gnu.2.28 linux-aarch64 manylinux_2_28_aarch64 ;;
    windows) set -- Windows x86_64-windows-gnu win-64 win_amd64 ;;
    macos) set -- Darwin aarch64-macos.11.0 osx-arm64 macosx_11_0_arm64 ;;
    *) echo "There is no system $1; choose from ${SYSTEMS[*]}." >&2 && exit 2 ;;
  esac
  cmake_system=$1 triple=$2 conda_platform=$3 tag=$4
}

need() { command -v "$1" >/dev/null || { echo "Install $1 first: $2." >&2 && exit 2; }; }
need micromamba "it fetches each system's Python from conda-forge"

# python_for FOLDER CONDA_PLATFORM VERSION
python_for() {
  micromamba create --yes --quiet --prefix "$1" --platform "$2" --override-channels \
    --channel conda-forge "python=$3" pip
}

# install_for FOLDER PACKAGE..., for the system that was last described.
install_for() {
  "$home/tools/bin/python" -m pip install --quiet --upgrade --only-binary=:all: --target "$1" \
    --platform "$tag" --platform "${tag/_2_28/2014}" "${@:2}"
}
