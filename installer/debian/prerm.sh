#!/bin/sh
# Data and the user that owns it stay, even after a purge: the audit may be the only copy of those updates.
set -e
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
  systemctl stop dbdirector.service dbserver.service 'dbenterprise-cache@*.timer' 'dbenterprise-cache@*.service' || true
fi
