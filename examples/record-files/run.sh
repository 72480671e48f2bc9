#!/usr/bin/env bash
# From a nightly EBCDIC unload to a filtered SQLite replica. It needs build/bin on the PATH, sqlite3 and iconv.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
work=$(mktemp -d)
trap 'dbenterprise quit >/dev/null; rm -rf "$work"' EXIT
cd "$work"
mkdir incoming

# Stands in for the mainframe: id, name, region, and the balance in cents as seven packed digits.
record() {
  local digits
  digits=$(printf '%07dc' "$4")
  { printf '%s%s%*s%s' "$1" "$2" $((16 - $(printf %s "$2" | iconv -f UTF-8 -t IBM037 | wc -c))) '' "$3"; } | iconv -f UTF-8 -t IBM037
  printf '%b' "\\x${digits:0:2}\\x${digits:2:2}\\x${digits:4:2}\\x${digits:6:2}"
}

cat >dbenterprise.toml <<TOML
[host]
listen = "127.0.0.1:${HOST_PORT:-5000}"
[host.source.bank]
database = "files:incoming"
[host.source.bank.file.customer]
pattern = "CUSTOMER.dat"
layout = "$here/customer.cpy"
key = ["cust_id"]

[director]
listen = "127.0.0.1:${PORT:-8099}"
[source.bank]
upstream = "127.0.0.1:${HOST_PORT:-5000}"
[source.bank.cache]
[source.west]
base = "bank"
select = ["SELECT cust_id, cust_name, balance FROM customer WHERE region = 'W'"]
[source.west.cache]
TOML

{ record 1001 'Åsa Lindqvist' W 10050; record 1002 'Tomás Ruiz' E 99900; record 1003 'Mei Tanaka' W 500; } >incoming/CUSTOMER.dat
echo '== The first unload'
dbserver decode incoming/CUSTOMER.dat --layout "$here/customer.cpy"
dbserver prepare bank >/dev/null
dbdirector run 2>director.log &
dbclient sync west --to sqlite:west.db --once

{ record 1001 'Åsa Lindqvist' W 25075; record 1002 'Tomás Ruiz' E 0; record 1004 'Noor Haddad' W 1200; } >incoming/CUSTOMER.dat
echo '== What the west has been sent after the second'
dbclient tail west --from earliest --once
dbclient sync west --to sqlite:west.db --once
echo '== Its replica'
sqlite3 west.db 'SELECT * FROM customer'
