# RKE2 agents with the CIS profile on Rocky Linux, behind a proxy and a registry mirror.
name: home
cluster:
  kubeconfig: placeholders/kubeconfig
  join: rke2
  podCIDRs: [10.42.0.0/16]
  serviceCIDRs: [10.43.0.0/16]
site:
  proxy: { http: "http://192.0.2.3:3128" }
  ntpServers: [192.0.2.1]
  registries:
    docker.io: { mirrors: ["https://mirror.home.arpa"] }
    mirror.home.arpa: { username: puller, passwordFile: placeholders/password }
networks:
  lan:
    bridge: br0
    ipv4: { subnet: 192.0.2.0/24, ranges: [192.0.2.100-192.0.2.199], gateway: 192.0.2.1 }
    nameservers: [192.0.2.1]
images:
  rocky:
    source: https://dl.rockylinux.org/pub/rocky/9.8/images/x86_64/Rocky-9-GenericCloud-Base-9.8-20260525.0.x86_64.qcow2
    checksum: sha256:0000000000000000000000000000000000000000000000000000000000000000
    install: bundle
pools:
  general:
    replicas: 2
    agent: { profile: cis }
    # sshKeys: ["ssh-ed25519 AAAA... me@laptop"]   # the whole line of your .pub file
