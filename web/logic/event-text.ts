import type { EventResource } from '../../src/model/formats/api-resources.ts';
import { formatTime } from './time.ts';

// The daemon's messages are phrases, and a request's event quotes the request. Here they become sentences.

/** `NAME` is what the event is about. The first pattern that matches wins. */
const REQUESTS: [RegExp, string][] = [
  [/^PUT \S+\/scale\S* .*"replicas":(\d+).*/, 'scale NAME to $1'],
  [/^POST \S+\/(roll|reboot)\S*[?&]cancel(=true|=1|=|)(&.*)?$/, 'call off the $1 of NAME'],
  [/^POST \S+\/roll\S*[?&]all(=true|=1|=|)(&.*)?$/, 'replace every worker of NAME'],
  [/^POST \S+\/(stop|reboot|replace)\S*[?&]force(=true|=1|=|)(&.*)?$/, '$1 NAME with no drain'],
  [/^POST \S+\/keep\b.*/, 'call off the drain or replacement of NAME'],
  [/^POST \S+\/exec\S* to (.*)/, '$1 in NAME'],
  [/^GET \S+\/console\/attach.*/, 'attach to the console of NAME'],
  [/^POST \/v1\/(?:pools|workers|members|hosts|components)\/[^/]+\/(\w+).*/, '$1 NAME'],
  [/^DELETE \/v1\/components\/.*/, 'uninstall NAME'],
  [/^DELETE \/v1\/disks\/([^/?]+).*/, 'delete the disk $1'],
  [
    /^DELETE (?=.*[?&]shrink(?:=true|=1|=|)(?:&|$))(?=.*[?&]force(?:=true|=1|=|)(?:&|$)).*/,
    'delete NAME by force and shrink its pool',
  ],
  [/^DELETE .*[?&]shrink(=true|=1|=|)(&.*)?$/, 'delete NAME and shrink its pool'],
  [/^DELETE .*[?&]force(=true|=1|=|)(&.*)?$/, 'delete NAME by force'],
  [/^DELETE \/v1\/workers\/.*/, 'delete NAME'],
  [/^POST \/v1\/reload.*/, 'apply the config'],
  [/^POST \/v1\/plan.*/, 'plan another config'],
  [/^POST \/v1\/snapshots.*/, 'take a snapshot'],
  [/^POST \/v1\/restore\S* (?=.*"dryRun":true).*"from":"(.*?)".*/, 'check a restore from $1'],
  [/^POST \/v1\/restore\S* .*"from":"(.*?)".*/, 'restore the cluster from $1'],
  [/^POST \/v1\/backup.*/, 'make a backup'],
  [/^POST \/v1\/join-token\/rotate.*/, 'rotate the join token'],
  [/^POST \/v1\/kubeconfigs\/admin.*/, "make an administrator's kubeconfig"],
  [/^POST \/v1\/accounts\/([^/]+)\/kubeconfig.*/, 'make a kubeconfig for the account $1'],
  [/^NodeGroupIncreaseSize (\d+)$/, 'grow NAME by $1'],
  [/^NodeGroupDeleteNodes of (\d+)$/, 'delete $1 of the workers of NAME'],
  [/^NodeGroupDecreaseTargetSize -(\d+)$/, 'lower the size of NAME by $1'],
];

const UTC_TIME = /\b\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?Z/g;
const SPELT_SMALL = ['drover', 'etcd', 'kubeadm', 'kubelet', 'libvirt', 'virsh'];

/** A request that no pattern knows is left as it was recorded, so that nothing is hidden. */
function requestText({ name, message }: EventResource): string {
  const [, request = '', caller] = /^(.*), by (.*)$/s.exec(message) ?? [];
  const [pattern, text] = REQUESTS.find(([each]) => each.test(request)) ?? [];
  if (!pattern || !text) return message;
  return `${caller} asked to ${request.replace(
    pattern,
    text.replace('NAME', () => name.replaceAll('$', '$$$$')),
  )}`;
}

/** `names` are those of pools and hosts, which keep their spelling at the start of a sentence. */
export function sentenceOf(event: EventResource, now: number, names: readonly string[] = []): string {
  const text = (event.reason === 'Requested' ? requestText(event) : event.message).replace(
    UTC_TIME,
    (time) => (Number.isNaN(Date.parse(time)) ? time : formatTime(time, now)),
  );
  const kept = [...SPELT_SMALL, 'uid', event.name, ...names];
  return text
    .replace(/^[a-z]+(?=[ ,:;]|$)/, (word) =>
      kept.includes(word) ? word : word.charAt(0).toUpperCase() + word.slice(1),
    )
    .replace(/[^.!?]$/, '$&.');
}
