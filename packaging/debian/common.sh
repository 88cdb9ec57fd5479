drop_in=/etc/systemd/system/drover.service.d/10-install.conf

# The service may instead run a drover that npm installed, which is not this package's to stop or restart.
runs_this_package() {
  grep -qs '^ExecStart=":/usr/bin/drover" ' "$drop_in"
}

systemd_runs() {
  [ -d /run/systemd/system ]
}

# Kept from a removal to the next install, which then starts the service again.
was_running=${drop_in%/*}/was-running
