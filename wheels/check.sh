#!/usr/bin/env bash
# What `make check-wheels` does. Usage: [ALSO="python ..."] check.sh [SYSTEM...]
#
# It installs each wheel of dist/ in that system's newest Python, and runs the tests and then $ALSO.
# Afterwards build/wheels/SYSTEM/bin/python runs any program on it.
set -euo pipefail
source "$(dirname "$0")/systems.sh"

[ $# -gt 0 ] || set -- linux linux-arm windows
for system; do
  describe "$system"
  echo "== $tag"
  root=$home/$system
  env=$root/newest
  tests=(tests)
  case $system in
    linux) launch="'$env/bin/python'" ;;
    linux-arm)
      need qemu-aarch64 "Debian has it in qemu-user, and the C library in libc6-arm64-cross"
      # By this name, the Python that a test starts is emulated too.
      launch="PYTHONHOME='$env' qemu-aarch64 -L /usr/aarch64-linux-gnu -0 '$root/bin/python' '$env/bin/python'"
      tests=(tests/testing/test_validation.py tests/ops tests/planning)  # the kernels' tests
      ;;
    windows)
      need wine "Debian has it in wine and wine64"
      # NumPy needs Microsoft's C library, which conda-forge brings. Wine's WMI crashes Python, and
      # so does an output that is no pipe.
      launch="WINEPREFIX='$root/wine' WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;wbemprox=d' wine"
      mkdir -p "$root" && eval "$launch winecfg -v win10"
      launch+=" '$env/python.exe'"
      ;;
    *) echo "The wheel for $system cannot be run here." >&2 && exit 2 ;;
  esac
  [ -d "$env" ] || python_for "$env" "$conda_platform" "3.*"
  version=$(basename "$env"/conda-meta/python-3*.json | cut -d- -f2)
  packages=$env/lib/python${version%.*}/site-packages
  [ "$system" != windows ] || packages=$env/Lib/site-packages
  # pip goes by this machine's markers, and so misses two.
  extras=()
  [ "$system" != windows ] || extras=(colorama tzdata)
  wheel="$(echo dist/declops-*-"$tag".whl)[test]"
  if [ "$system" = linux ]; then
    "$env/bin/python" -m pip uninstall --quiet --yes declops
    "$env/bin/python" -m pip install --quiet "$wheel"
  else
    install_for "$packages" --python-version "$version" "$wheel" "${extras[@]}"
  fi

  mkdir -p "$root/bin"
  printf '#!/bin/sh\nPYTHONSAFEPATH=1 %s "$@"\n' "$launch" >"$root/bin/python"
  chmod +x "$root/bin/python"
  (
    export PATH=$root/bin:$PATH
    [ "$system" != windows ] || export CC="Z:$env/python.exe Z:$PWD/wheels/wine_cc.py $root/cc"
    python -m declops info
    python -m pytest -q -n auto "${tests[@]}"
    ${ALSO:-}
  ) 2>&1 | cat
done
