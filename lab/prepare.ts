// The last step of scripts/setup.sh: fills the cache with what the quick tier needs.
import { installKubernetes } from './binaries.ts';
import { installCloudInit } from './cloud-init.ts';
import { installGrpcurl } from './grpcurl.ts';
import { installHelm } from './helm.ts';
import { installIgnition } from './ignition.ts';
import { buildImage } from './image.ts';
import { buildInstaller } from './installer.ts';
import { installNetworkTools } from './network-tools.ts';
import { fillNpmCache } from './npm.ts';
import { buildPackages } from './packages.ts';

try {
  installKubernetes();
  installGrpcurl();
  installHelm();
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
