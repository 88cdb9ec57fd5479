/** The values of virErrorNumber that drover acts on. */
export const ERROR = {
  internal: 1,
  unsupported: 3,
  operationFailed: 9,
  system: 38,
  noDomain: 42,
  noNetwork: 43,
  noPool: 49,
  noVolume: 50,
  noDevice: 53,
  invalidOperation: 55,
  noInterface: 57,
  noFilter: 62,
  noMetadata: 80,
  noFilterBinding: 101,
} as const;

/** The daemon whose socket an error names. libvirt translates the words around a path, but not the path. */
export function daemonNamedIn(message: string): string | undefined {
  return /\/(virt[a-z]+d|libvirt)-sock\b/.exec(message)?.[1];
}

export const MARK_NAMESPACE = 'urn:drover:mark';

/** Each NIC in a domain's XML, as libvirt writes it. */
export const INTERFACE = /<interface type=.*?<\/interface>/gs;

/** The most domains that a helper starts side by side. libvirt serves five calls of one client at a time. */
export const MAX_STARTS = 4;

/** The helper's descriptor for the bytes of an upload. A message would copy each of them four times. */
export const UPLOAD_FD = 4;

/** Part of an upload: so many bytes from `UPLOAD_FD`, which must fit in one libvirt packet, or so many zeros. */
export type UploadPart = { bytes: number } | { zeros: number };

export interface HelperRequest {
  operation: string;
  args: unknown[];
}

export type HelperReply = { result: unknown } | { error: { code: number; message: string } };

/** libvirt's message, in place of something that it could not describe. */
export interface Unreadable {
  error: string;
}

/** `domain` is null when a pool or a network changed. */
export interface LibvirtEvent {
  domain: string | null;
  pool?: true;
}

/** What has arrived on the stream that a helper follows, or null at its end. */
export interface StreamData {
  data: Buffer | null;
}
