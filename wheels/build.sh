#!/usr/bin/env bash
# What `make wheels` does. Usage: build.sh [SYSTEM...], on x86-64 Linux, with micromamba.
#
# Zig's Clang is the compiler, since it brings the C library of every system. Each system's Python
# comes from conda-forge: here for its headers, and in check.sh to run the wheel.
set -euo pipefail
source "$(dirname "$0")/systems.sh"

tools=$home/tools
if [ ! -x "$tools/bin/auditwheel" ]; then
  python_for "$tools" linux-64 3.11
  "$tools/bin/python" -m pip install --quiet \
    "scikit-build-core>=0.11" "cffi>=2.1" numpy "cmake>=3.26" ninja "ziglang==0.17.*" auditwheel
fi
export PATH=$tools/bin:$PATH

for system in "${@:-${SYSTEMS[@]}}"; do
  describe "$system"
  echo "== $tag"
  root=$home/$system
  if [ ! -d "$root/packages" ]; then
    python_for "$root/python" "$conda_platform" 3.11
    install_for "$root/packages" numpy
  fi
  # Zig cannot link a macOS bundle, and Python loads a dynamic library just as well.
  cat >"$root/cc" <<END
#!/usr/bin/env bash
exec "$tools/bin/python" -m ziglang cc -target $triple "\${@/#-bundle/-dynamiclib}"
END
  chmod +x "$root/cc"
  options=(
    -DCMAKE_SYSTEM_NAME="$cmake_system" -DCMAKE_SYSTEM_PROCESSOR="${triple%%-*}"
    -DCMAKE_C_COMPILER="$root/cc" -DCMAKE_C_FLAGS="-g0 -s" -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
    -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DCMAKE_LINK_DEPENDS_USE_LINKER=OFF
    -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON
    -DPython_INCLUDE_DIR="$(dirname "$(find "$root/python/include" -name Python.h)")"
    -DNUMPY_INCLUDE_DIR="$root/packages/numpy/_core/include"
  )
  [ "$system" != windows ] || options+=(-DPython_SABI_LIBRARY="$root/python/libs/python3.lib")
  rm -f dist/declops-*-"$tag".whl
  SKBUILD_CMAKE_ARGS=$(IFS=';' && echo "${options[*]}") \
    python -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir dist . \
    -C build-dir="$root/cmake" -C install.strip=false -C wheel.tags="cp311-abi3-$tag"
  [ "$cmake_system" != Linux ] || auditwheel show dist/declops-*-"$tag".whl
done
