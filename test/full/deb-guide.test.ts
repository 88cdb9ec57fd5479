// docs/start/getting-started.md from its first command, with the .deb, in a container that has no Node on its path.
import '../../lab/sandbox/enter-as-root.ts';
import { copyFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import t from 'tap';
import { scratch, startCluster, startLibvirt } from '../../lab/lab.ts';
import { debFile } from '../../lab/prepare/drover-deb.ts';
import { startSystemdContainer } from '../../lab/services/hosts/systemd-container.ts';
import { followGuide } from '../support/lab/getting-started.ts';

const [cluster, container] = await Promise.all([startCluster(), startLibvirt().then(startSystemdContainer)]);
await container.addApt();
await container.run('rm', '-f', '/usr/bin/node');
const folder = scratch('downloads');
copyFileSync(debFile(), join(folder, basename(debFile())));
await followGuide(t, { cluster, container, way: 'deb', folder, settings: ['PATH=/usr/sbin:/usr/bin'] });

await container.run('apt-get', 'purge', '--yes', 'drover');
t.equal(await container.run('find', '/etc', '/usr', '/var/lib', '-name', 'drover*'), '', 'nothing is left');
