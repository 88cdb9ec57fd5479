import { hash } from 'node:crypto';
import { KiB } from '../../common/units.ts';
import type { WorkerSpec } from '../../model/formats/worker.ts';
import type { DomainView } from '../../model/ports/host-view.ts';
import type { RawDomain } from '../helper-process/domains.ts';
import { type DomainLinks, linksOf } from '../nat/interfaces.ts';
import { VolumeNames } from '../storage/volume-names.ts';
import { first, METADATA, numberAt, parseXml } from '../xml.ts';
import { parseFilterUse } from './filter-refs.ts';
import { type MarkOwnership, parseMarkXml } from './mark-xml.ts';
import { memoryKiB, QEMU_AGENT_CHANNEL } from './xml.ts';

const SIZE_ELEMENTS = /<(memory|currentMemory|vcpu)(?: [^<>]*)?>\d+<\/\1>/g;

interface ParsedDefinition extends MarkOwnership {
  /** A hash of the XML, so that it is parsed only when it has changed. */
  fingerprint: string;
  /** What it starts with, and the most that it may grow to. */
  cpus: [number, number];
  memoryKiB: [number, number];
  /** This installation's volumes that its live or persistent XML refers to. */
  usedVolumes: string[];
  links: DomainLinks;
  /** The virtio-serial ports that a program in the guest holds open. */
  openChannels: string[];
  /** It is running with a serial port that can be attached to. */
  hasPty: boolean;
  filter: DomainView['filter'];
  /** Why some of its XML cannot be read, in which case it may use more volumes than those. */
  error?: string;
}

export interface DomainInfo extends Pick<RawDomain, 'name' | 'active' | 'persistent' | 'autostart'> {
  state: DomainView['state'];
  definition: ParsedDefinition;
}

export function toDomainInfo(
  installation: string,
  uuid: string,
  raw: RawDomain,
  old?: DomainInfo,
): DomainInfo {
  const { name, active, persistent, autostart } = raw;
  const fingerprint = hash(
    'sha256',
    raw.xml + raw.mark + raw.liveXml + raw.savedXml + raw.unboundFilter + JSON.stringify(raw.unreadable),
  );
  const definition =
    old?.definition.fingerprint === fingerprint
      ? old.definition
      : { fingerprint, ...parseDefinition(installation, uuid, raw) };
  return { name, active, persistent, autostart, state: stateOf(raw), definition };
}

function parseDefinition(
  installation: string,
  uuid: string,
  raw: RawDomain,
): Omit<ParsedDefinition, 'fingerprint'> {
  return {
    ...parseMarkXml(raw.mark, installation, uuid),
    ...parseSize(raw),
    usedVolumes: new VolumeNames(installation).mentionedIn(raw.xml + raw.liveXml),
    links: linksOf(raw),
    openChannels: raw.liveXml.match(/(?<=<target type='virtio' name=')[^']+(?=' state='connected')/g) ?? [],
    filter: parseFilterUse(installation, raw),
    hasPty: raw.liveXml.includes("<serial type='pty'>"),
  };
}

/** Only these three elements are parsed, so nothing else in a foreign domain can upset the parser. */
function parseSize({ xml, unreadable }: RawDomain): Pick<ParsedDefinition, 'cpus' | 'memoryKiB' | 'error'> {
  if (unreadable) {
    const { error, cpus, memoryKiB: memory } = unreadable;
    return { cpus: [cpus, cpus], memoryKiB: [memory, memory], error };
  }
  const size = parseXml(xml.replace(METADATA, '').match(SIZE_ELEMENTS)?.join('') ?? '');
  const cpus = numberAt(size, 'vcpu');
  return {
    cpus: [Number(first(size, 'vcpu')?.$current ?? cpus), cpus],
    memoryKiB: [numberAt(size, 'currentMemory'), numberAt(size, 'memory')],
  };
}

const STATE = { paused: 3, crashed: 6, suspended: 7 };
const PAUSED_BY: Record<number, DomainView['state']> = { 5: 'ioError', 10: 'crashed' };

function stateOf({ active, saved, state, reason }: RawDomain): DomainView['state'] {
  if (!active) return saved ? 'saved' : 'off';
  if (state === STATE.paused) return PAUSED_BY[reason] ?? 'paused';
  if (state === STATE.suspended) return 'paused';
  return state === STATE.crashed ? 'crashed' : 'running';
}

export function hasSize({ definition }: DomainInfo, spec: WorkerSpec): boolean {
  return (
    definition.cpus.every((cpus) => cpus === spec.cpus) &&
    definition.memoryKiB.every((memory) => memory === memoryKiB(spec))
  );
}

export function toDomainView(uuid: string, info: DomainInfo): DomainView {
  const { name, state, autostart, persistent, definition } = info;
  // A domain that was undefined while running has no persistent mark; `updateMarkAndSize` restores it.
  const mark = persistent ? definition.mark : null;
  const unreadableMark = definition.owner === 'ours' && !definition.mark;
  const agent = state === 'running' && { guestAgent: definition.openChannels.includes(QEMU_AGENT_CHANNEL) };
  const filter = definition.filter && { filter: definition.filter };
  return {
    uuid,
    name,
    state,
    autostart,
    mark,
    unreadableMark,
    ...agent,
    ...filter,
    ...sizeOf(definition, mark?.spec),
  };
}

/** The domain's maximum size. A worker instead reports whichever value has drifted from its spec, if any has. */
function sizeOf(
  definition: ParsedDefinition,
  spec: WorkerSpec | undefined,
): Pick<DomainView, 'cpus' | 'memory'> {
  if (!spec) return { cpus: definition.cpus[1], memory: definition.memoryKiB[1] * KiB };
  const drifted = definition.memoryKiB.findLast((memory) => memory !== memoryKiB(spec));
  return {
    cpus: definition.cpus.findLast((cpus) => cpus !== spec.cpus) ?? spec.cpus,
    memory: drifted === undefined ? spec.memory : drifted * KiB,
  };
}
