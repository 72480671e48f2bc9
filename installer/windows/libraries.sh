#!/usr/bin/env bash
# Usage: libraries.sh FOLDER [LIBRARY...]
# Cross-builds the libraries named, or all, from Debian's source packages into FOLDER/prefix. Each is built once, and
# again when its recipe here changes.
# shellcheck disable=SC2317  # Recipes are called by name.
set -euo pipefail

HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
FOLDER=$(realpath -m "$1")
JOBS=$(nproc)
readonly HERE FOLDER JOBS PREFIX=$FOLDER/prefix TARGET=x86_64-w64-mingw32
readonly ALL=(zlib openssl abseil protobuf re2 grpc fmt spdlog boost googletest zstd sqlite libpq pg_query icu rdkafka
  prometheus headers)
shift

# A source list of our own, so the machine's stays as it is.
apt_get() {
  apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::Etc::SourceList="$FOLDER/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null \
    -o Dir::State::Lists="$FOLDER/apt/lists" -o Dir::Cache="$FOLDER/apt/cache" "$@"
}

list_sources() {
  local mirror
  mirror=${DEBIAN_MIRROR:-http://deb.debian.org}
  mkdir -p "$FOLDER"/apt/{lists,cache/archives}/partial
  printf 'deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s main\n' \
    "$mirror/debian bookworm" "$mirror/debian-security bookworm-security" "$mirror/debian trixie" >"$FOLDER/apt/all.list"
  cp "$FOLDER/apt/all.list" "$FOLDER/apt/sources.list"
  apt_get update
}

# Unpacks a source package and enters it. Debian 12's has the version that the Linux programs are built with.
enter() {
  grep "${2:-bookworm}" "$FOLDER/apt/all.list" >"$FOLDER/apt/sources.list"
  apt_get source --download-only "$1"
  dpkg-source --extract "$1"_*.dsc "$1"
  cd "$1"
  cp debian/copyright "$PREFIX/licenses/$1.txt"
}

configure() {
  cmake -S . -B out -G Ninja --toolchain "$HERE/toolchain.cmake" -DCMAKE_FIND_ROOT_PATH="$PREFIX" \
    -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_STANDARD=17 -DBUILD_SHARED_LIBS=OFF \
    -DCMAKE_C_FLAGS_RELEASE='-O2 -DNDEBUG -w' -DCMAKE_CXX_FLAGS_RELEASE='-O2 -DNDEBUG -w' -DBUILD_TESTING=OFF \
    -DCMAKE_POLICY_VERSION_MINIMUM=3.5 "$@" # Some ask for an older CMake than it still imitates.
}

with_cmake() {
  configure "$@"
  ninja -C out -j "$JOBS" install
}

# For a library whose own build does not cross-compile: archive NAME 'FLAGS' SOURCE...
archive() {
  local name=$1 flags
  read -ra flags <<<"$2"
  shift 2
  printf '%s\n' "$@" | xargs -P "$JOBS" -I{} "$TARGET-gcc-posix" -O2 -DNDEBUG -w "${flags[@]}" -c {} -o {}.o
  rm -f "$PREFIX/lib/lib$name.a"
  "$TARGET-ar" rcs "$PREFIX/lib/lib$name.a" "${@/%/.o}"
}

# describe NAME VERSION 'LIBS' ['CFLAGS']
describe() {
  printf 'Name: %s\nDescription: %s\nVersion: %s\nLibs: -L%s/lib %s\nCflags: -I%s/include %s\n' \
    "$1" "$1" "$2" "$PREFIX" "$3" "$PREFIX" "${4:-}" >"$PREFIX/lib/pkgconfig/$1.pc"
}

# shellcheck source=installer/windows/recipes.sh
source "$HERE/recipes.sh"

mkdir -p "$PREFIX"/{bin,include,licenses,lib/pkgconfig} "$FOLDER/built"
(($# > 0)) || set -- "${ALL[@]}"
for library; do
  recipe=$(declare -f "build_$library")
  [[ $(cat "$FOLDER/built/$library" 2>/dev/null) != "$recipe" ]] || continue
  echo "libraries: building $library; its log is $FOLDER/$library.log" >&2
  [[ -v listed ]] || list_sources
  listed=yes
  work=$FOLDER/work/$library
  rm -rf "$work"
  mkdir -p "$work"
  trap 'tail -30 "$FOLDER/$library.log" >&2' ERR
  (
    cd "$work"
    "build_$library"
  ) >"$FOLDER/$library.log" 2>&1
  trap - ERR
  echo "$recipe" >"$FOLDER/built/$library"
  rm -rf "$work"
done
