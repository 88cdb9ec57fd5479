// The last step of scripts/setup.sh: fills the cache with what the quick tier needs.

import { buildImage } from './images/guest-image.ts';
import { buildInstaller } from './images/installer.ts';
import { fillNpmCache } from './npm.ts';
import { buildPackages } from './packages.ts';
import { installCloudInit } from './tools/cloud-init.ts';
import { installEtcd } from './tools/etcd.ts';
import { installGrpcurl } from './tools/grpcurl.ts';
import { installHelm } from './tools/helm.ts';
import { installIgnition } from './tools/ignition.ts';
import { installKubernetes } from './tools/kubernetes.ts';
import { installNetworkTools } from './tools/network-tools.ts';
import { installNtfy } from './tools/ntfy.ts';
import { installSeaweedFs } from './tools/seaweedfs.ts';

try {
  installKubernetes();
  installEtcd();
  installGrpcurl();
  installHelm();
  installSeaweedFs();
  installNtfy();
  buildPackages();
  installIgnition();
  installCloudInit();
  installNetworkTools();
  fillNpmCache();
  buildInstaller();
  buildImage('worker');
} catch (error) {
  console.error(`The lab could not be set up. ${error}`);
  process.exitCode = 1;
}
