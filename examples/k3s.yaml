# k3s agents on Ubuntu, with their names in Pi-hole and a disk each for Longhorn.
name: home
cluster:
  kubeconfig: placeholders/kubeconfig
  endpoint: https://192.0.2.2:6443 # k3s's own kubeconfig says 127.0.0.1
  join: k3s
dns:
  zone: k8s.home.arpa
  hostsFile: { path: /var/lib/drover-hosts/workers }
networks:
  lan:
    bridge: br0
    ipv4: { subnet: 192.0.2.0/24, ranges: [192.0.2.100-192.0.2.199], gateway: 192.0.2.1 }
    nameservers: [192.0.2.1]
images:
  ubuntu:
    source: https://cloud-images.ubuntu.com/releases/noble/release-20260705/ubuntu-24.04-server-cloudimg-amd64.img
    checksum: sha256:0000000000000000000000000000000000000000000000000000000000000000
    install: bundle
pools:
  general:
    replicas: 3
    dataDisks:
      longhorn: { size: 200GiB, mount: /var/lib/longhorn, retain: true }
    agent: { prefer-bundled-bin: true }
    # sshKeys: ["ssh-ed25519 AAAA... me@laptop"]   # the whole line of your .pub file
