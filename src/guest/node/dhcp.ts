import { isLeased, nodeAddresses, type Slot } from '../../model/formats/worker.ts';
import { combineSetups, type Guest, type GuestSetup } from '../guest.ts';
import { unitOf } from '../join/k3s-rke2/role.ts';

/** With the unspecified address, a kubelet takes that of its default route, and follows it when it changes. */
export function kubeletNodeIp(slot: Slot): string {
  return isLeased(slot) ? '0.0.0.0' : nodeAddresses(slot).join();
}

/** Defines `lease MAC`, which prints the address of the port that has the default route, if that port has this MAC. */
const LEASE = `lease() {
  port=$(ip -4 route show default | sed -n '1s/.* dev \\([^ ]*\\).*/\\1/p')
  grep -qsix "$1" "/sys/class/net/$port/address" &&
    ip -4 -o address show dev "$port" dynamic | awk '{ print $4; found = 1; exit } END { exit !found }'
}
`;

function awaitLease(mac: string): string {
  return `${LEASE}for second in $(seq 90); do if lease ${mac}; then break; fi; sleep 1; done
lease ${mac} >/dev/null || { echo "no DHCP lease with a default route for ${mac} after $second s" >&2; exit 1; }
`;
}

const LEASED_PORTS = '/run/drover-leased-ports';

/** Defines `ports ACTION...`, with the action as networkd, NetworkManager and ifupdown name it. */
const PORTS = `ports() {
  while read -r port; do
    if nmcli device "$2" "$port" 2>/dev/null || networkctl "$1" "$port" 2>/dev/null; then continue; fi
    "if$1" "$port"
  done <${LEASED_PORTS}
}
`;

/** A saved guest's clock stands still, so it would wake with a lease that may since have gone to another machine. */
const WHILE_PARKED: Partial<GuestSetup> = {
  steps: [
    {
      name: 'warm-up',
      script: `${PORTS}ip -4 -o address show dynamic | awk '{ print $2 }' | sort -u >${LEASED_PORTS}\nports down disconnect\n`,
    },
  ],
};

const WATCHER = '/etc/drover/follow-lease.sh';
const WATCHER_UNIT = 'drover-follow-lease.service';

/** A kubelet would wait on its dead connections. k3s, RKE2 and network plugins read the node's address only as they start. */
function leaseWatcher(guest: Guest, mac: string): Partial<GuestSetup> {
  const { join } = guest.cluster;
  const service = join === 'k3s' || join === 'rke2' ? unitOf(join, guest) : 'kubelet.service';
  const script = `#!/bin/sh
${LEASE}until lease ${mac}; do sleep 10; done
last=$(lease ${mac})
ip -4 -o monitor address dev "$port" | while read -r _; do
  # The default route comes a moment after the address.
  sleep 2
  now=$(lease ${mac}) || continue
  [ "$now" != "$last" ] || continue
  echo "the address has changed from $last to $now, so what uses the node's network is restarted"
  last=$now
  systemctl try-restart --no-block ${service}
  # Pods are told the Node's address, so the kubelet must first report the new one.
  sleep 45
  # Only a pod's sandbox has this score. Once that has gone, the kubelet stops the pod gracefully and starts it again.
  grep -lsx -e -998 /proc/[0-9]*/oom_score_adj | while read -r file; do
    process=\${file%/*}
    [ "$(readlink "$process/ns/net")" = "$(readlink /proc/1/ns/net)" ] || continue
    if grep -qs kubepods "$process/cgroup"; then kill -KILL "\${process#/proc/}"; fi
  done
done
`;
  const unit = `[Unit]
Description=drover: follow a change of the DHCP lease

[Service]
ExecStart=/bin/sh ${WATCHER}
Restart=always

[Install]
WantedBy=multi-user.target
`;
  return {
    files: [{ path: WATCHER, mode: 0o644, content: script }],
    units: [{ name: WATCHER_UNIT, content: unit }],
    steps: [{ name: 'before-join', script: `systemctl enable --now --no-block ${WATCHER_UNIT}\n` }],
  };
}

/** What a guest needs when a NIC has its address by DHCP. */
export function dhcpSetup(guest: Guest): Partial<GuestSetup> {
  const { slot, standby } = guest;
  if (!slot.nics.some(({ dhcp }) => dhcp)) return {};
  const mac = isLeased(slot) ? slot.nics[0]?.mac : undefined;
  const wait = mac ? awaitLease(mac) : '';
  return combineSetups(
    mac ? combineSetups({ steps: [{ name: 'dhcp', script: wait }] }, leaseWatcher(guest, mac)) : {},
    standby ? WHILE_PARKED : {},
    standby ? { steps: [{ name: 'dhcp-again', script: `${PORTS}ports up connect\n${wait}` }] } : {},
  );
}
