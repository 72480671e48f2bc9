#!/usr/bin/env bash
# The half of prove.sh that runs inside the new root, which has only the package.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8
as_service() { setpriv --reuid dbenterprise --regid dbenterprise --clear-groups "$@"; }

apt-get update -qq
apt-get install -qq -y --no-install-recommends /tmp/dbenterprise.deb sqlite3 >/dev/null
cd /var/lib/dbenterprise
sed -i 's|"postgresql://[^"]*"|"sqlite:/var/lib/dbenterprise/shop.db"|' /etc/dbenterprise/dbenterprise.toml
cat >>/etc/dbenterprise/dbenterprise.toml <<'TOML'
[source.west]
base = "shop"
select = ["SELECT id FROM orders WHERE region = 3"]
[source.west.cache]
TOML
as_service sqlite3 shop.db 'CREATE TABLE orders (id integer PRIMARY KEY, region integer)'
as_service dbserver prepare shop

replicate() {
  as_service dbdirector run &
  as_service sqlite3 -cmd '.timeout 9000' shop.db "INSERT INTO orders VALUES ($1, 3), (-$1, 4)"
  as_service dbclient sync west --to sqlite:west.db --once
  as_service dbenterprise quit
  wait
  [[ $(as_service sqlite3 west.db 'SELECT group_concat(id) FROM orders') == "$2" ]]
}

replicate 1 1
dpkg --install /tmp/dbenterprise.deb >/dev/null
replicate 2 1,2
before=$(find . -type f -exec sha256sum {} + | sort)
dpkg --purge dbenterprise >/dev/null
[[ ! -e /usr/bin/dbdirector && -s audit/shop/00000001.audit && $(find . -type f -exec sha256sum {} + | sort) == "$before" ]]
