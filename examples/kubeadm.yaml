# A kubeadm cluster, a stock Debian image, and signed updates to BIND or Knot.
name: home
cluster:
  kubeconfig: placeholders/kubeconfig
  join: kubeadm
dns:
  zone: k8s.home.arpa
  rfc2136: { server: 192.0.2.1, keyFile: placeholders/tsig.key }
networks:
  lan:
    bridge: br0
    ipv4: { subnet: 192.0.2.0/24, ranges: [192.0.2.100-192.0.2.199], gateway: 192.0.2.1 }
    nameservers: [192.0.2.1]
images:
  debian:
    source: https://cloud.debian.org/images/cloud/trixie/20260712-2537/debian-13-genericcloud-amd64-20260712-2537.qcow2
    checksum: sha256:0000000000000000000000000000000000000000000000000000000000000000
    install: bundle
pools:
  general:
    replicas: 2
    dnsNames: [ingress]
    snippets: [snippets/nfs.yaml]
    # sshKeys: ["ssh-ed25519 AAAA... me@laptop"]   # the whole line of your .pub file
