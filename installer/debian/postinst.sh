#!/bin/sh
set -e
[ "$1" = configure ] || exit 0
adduser --quiet --system --group --home /var/lib/dbenterprise --no-create-home dbenterprise
if [ -z "${2:-}" ]; then
  install -d -o dbenterprise -g dbenterprise -m 700 /var/lib/dbenterprise
  chown dbenterprise: /etc/dbenterprise /etc/dbenterprise/dbenterprise.toml
  chmod o= /etc/dbenterprise /etc/dbenterprise/dbenterprise.toml
fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  deb-systemd-invoke try-restart dbdirector.service dbserver.service || true
fi
