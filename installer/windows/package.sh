#!/usr/bin/env bash
# Usage: package.sh PREFIX
# Makes build/dist/dbenterprise-VERSION.msi from a finished build in build/windows and the libraries in PREFIX.
set -euo pipefail
prefix=$(realpath "$1")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
files=$stage/files
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' build/windows/CMakeCache.txt)
package=build/dist/dbenterprise-$version.msi

install -D -t "$files" build/windows/bin/{dbserver,dbenterprise,dbclient,enumdisk}.exe "$prefix/bin/libpq.dll" README.md
install -D -t "$files/docs" docs/*
install -D -t "$files/proto/dbenterprise/v1" proto/dbenterprise/v1/*
install -D -t "$files/licenses" "$prefix"/licenses/*
sed 's/$/\r/' installer/windows/cache.bat >"$files/cache.bat"
sed '/^data_directory/d; s|from /etc/dbenterprise/environment|of the system|; s/dbenterprise-cache@shop.timer/cache.bat/; s/$/\r/' \
  installer/dbenterprise.toml >"$files/sample.toml"

find "$files" -type f | sort | wixl-heat --prefix "$files/" --var var.Files --directory-ref INSTALLDIR \
  --component-group OtherFiles --win64 >"$stage/files.wxs"
mkdir -p build/dist
wixl --arch x64 -D Win64=yes -D Version="$version" -D Files="$(realpath --relative-to=. "$files")" \
  -D Director=build/windows/bin/dbdirector.exe --output "$package" installer/windows/dbenterprise.wxs "$stage/files.wxs"

# wixl has no element for the PATH, and cannot mark a property as one to keep when the installer gains rights.
msibuild "$package" \
  -q "UPDATE Property SET Value = 'UPGRADING;DOWNGRADING;CONFIG' WHERE Property = 'SecureCustomProperties'" \
  -q 'CREATE TABLE Environment (Environment CHAR(72) NOT NULL, Name CHAR(255) NOT NULL, Value CHAR(255), Component_ CHAR(72) NOT NULL PRIMARY KEY Environment)' \
  -q "INSERT INTO Environment (Environment, Name, Value, Component_) VALUES ('Path', '=-*PATH', '[~];[INSTALLDIR]', 'Director')" \
  -q "INSERT INTO InstallExecuteSequence (Action, Sequence) VALUES ('RemoveEnvironmentStrings', 3300)" \
  -q "INSERT INTO InstallExecuteSequence (Action, Sequence) VALUES ('WriteEnvironmentStrings', 5200)"
echo "$package"
