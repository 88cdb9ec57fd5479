/** `v1.34.3+k3s1` is release `1.34.3`, of minor version 34. */
export function kubernetesRelease(version: string): { release: string; series: string; minor: number } {
  const [major, minor, patch] = version.match(/\d+/g) ?? [];
  return { release: `${major}.${minor}.${patch}`, series: `v${major}.${minor}`, minor: Number(minor) };
}
