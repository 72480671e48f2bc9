#!/usr/bin/env bash
# Makes build/dist/dbenterprise_VERSION_ARCHITECTURE.deb from a finished build.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
umask 022

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/debian/dbenterprise
docs=$root/usr/share/doc/dbenterprise
units=$root/lib/systemd/system
version=$(build/bin/dbenterprise --version | cut -d' ' -f2)

DESTDIR=$root cmake --install build --prefix /usr --strip >/dev/null
install -D -m 644 -t "$root/etc/dbenterprise" installer/dbenterprise.toml
install -D -m 644 -t "$docs" README.md installer/dbenterprise.toml examples/alerts.yml
install -D -m 644 -t "$docs/docs" docs/*
install -D -m 644 -t "$units" installer/systemd/*.service installer/systemd/*.timer
for service in "$units"/*.service; do
  install -D -m 644 -t "$service.d" installer/systemd/confinement.conf
done

mkdir -p "$root/usr/share/man/man1"
for program in "$root"/usr/bin/*; do
  name=${program##*/}
  install -D -m 644 installer/completion.sh "$root/usr/share/bash-completion/completions/$name"
  summary=$("$program" --help | sed -n '1s/[:.].*//p')
  LC_ALL=C.UTF-8 help2man --no-info --help-option=--help-all --source=dbenterprise --name="$summary" "$program" |
    gzip -9n >"$root/usr/share/man/man1/$name.1.gz"
done

# Debian 12's C++ runtime is older than the compiler's, so the package carries that one for itself.
runtime=/usr/lib/dbenterprise
for library in libstdc++.so.6 libgcc_s.so.1; do
  install -D -s -m 644 "$(c++ -print-file-name=$library)" "$root$runtime/$library"
done
binaries=("$root"/usr/bin/* "$root"/usr/lib/libdbenterprise_client.so.*.*.* "$root$runtime"/*)
patchelf --set-rpath $runtime "${binaries[@]}"

mkdir "$root/DEBIAN"
touch "$stage/debian/control"
libraries=$(cd "$stage" && dpkg-shlibdeps --warnings=0 -O "${binaries[@]}")
cat >"$root/DEBIAN/control" <<CONTROL
Package: dbenterprise
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The dbenterprise project
Section: database
Priority: optional
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: adduser, init-system-helpers, ${libraries#shlibs:Depends=}
Description: change-data cache server
 It reads a database's log once, keeps it filtered for each audience, and
 serves any number of gRPC clients from there.
CONTROL
echo /etc/dbenterprise/dbenterprise.toml >"$root/DEBIAN/conffiles"
echo 'activate-noawait ldconfig' >"$root/DEBIAN/triggers"
for script in postinst prerm; do install "installer/debian/$script.sh" "$root/DEBIAN/$script"; done

mkdir -p build/dist
dpkg-deb --root-owner-group --build "$root" build/dist
