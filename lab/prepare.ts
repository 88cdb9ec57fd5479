// The last step of scripts/setup.sh: fills the cache.
import { installKubernetes } from './binaries.ts';
import { installCloudInit } from './cloud-init.ts';
import { installGrpcurl } from './grpcurl.ts';
import { installHelm } from './helm.ts';
import { installIgnition } from './ignition.ts';
import { buildImage, type Variant, variants } from './image.ts';
import { buildInstaller } from './installer.ts';
import { fillNpmCache } from './npm.ts';
import { buildPackages } from './packages.ts';

try {
  installKubernetes();
  installGrpcurl();
  installHelm();
  buildPackages();
  installIgnition();
  installCloudInit();
  fillNpmCache();
  buildInstaller();
  for (const variant of Object.keys(variants)) buildImage(variant as Variant);
} catch (error) {
  console.error(`The lab could not be set up. ${error}`);
  process.exitCode = 1;
}
