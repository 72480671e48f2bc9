#!/usr/bin/env bash
# Runs the main job from an installation. Usage: prove.sh deb|clone
#   deb      build/dist's, in a clean debootstrap root, through an upgrade and a purge; it needs root
#   clone    `cmake --install` of a git clone of this checkout's HEAD
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT

prove_clone() {
  git clone --quiet "file://$PWD" "$scratch/clone"
  export CCACHE_BASEDIR=$scratch/clone
  cmake -S "$scratch/clone" -B "$scratch/clone/build" -G Ninja -DDBE_TESTS=OFF -DCMAKE_CXX_COMPILER_LAUNCHER=ccache >/dev/null
  cmake --build "$scratch/clone/build" -j "$(nproc)" >/dev/null
  cmake --install "$scratch/clone/build" --prefix "$scratch/prefix" >/dev/null
  rm -rf "$scratch/clone"
  PATH=$scratch/prefix/bin:/usr/bin:/bin examples/demo.sh
}

prove_deb() {
  local mirror
  # shellcheck disable=SC2016  # That is apt's variable.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
  debootstrap --variant=minbase bookworm "$scratch" "$mirror" >/dev/null
  cp -r /etc/apt/apt.conf.d "$scratch/etc/apt"
  chmod 755 "$scratch"
  install -m 644 build/dist/dbenterprise_*.deb "$scratch/tmp/dbenterprise.deb"
  install installer/in_clean_root.sh "$scratch/tmp"
  unshare --mount --pid --fork --mount-proc="$scratch/proc" chroot "$scratch" /tmp/in_clean_root.sh
}

"prove_${1:?deb or clone}"
echo "proven: $1"
