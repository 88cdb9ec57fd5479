# Bare kubelets on Fedora CoreOS, for a cluster that takes TLS bootstrap, such as Typhoon's.
name: home
cluster:
  kubeconfig: placeholders/kubeconfig
  join: kubelet
networks:
  lan:
    bridge: br0
    ipv4: { subnet: 192.0.2.0/24, ranges: [192.0.2.100-192.0.2.199], gateway: 192.0.2.1 }
    nameservers: [192.0.2.1]
images:
  fcos:
    source: https://builds.coreos.fedoraproject.org/prod/streams/stable/builds/44.20261012.3.1/x86_64/fedora-coreos-44.20261012.3.1-qemu.x86_64.qcow2.xz
    checksum: sha256:0000000000000000000000000000000000000000000000000000000000000000
    flavor: fedora-coreos
    install: bundle
pools:
  general:
    replicas: 2
    snippets: [snippets/inotify.bu]
    kubelet: { maxPods: 200 }
    # sshKeys: ["ssh-ed25519 AAAA... me@laptop"]   # the whole line of your .pub file
