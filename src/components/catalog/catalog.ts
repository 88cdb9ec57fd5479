// Turns the config, and what the cluster says of itself, into the components that it should have.
import { mergeValues } from '../../common/mappings.ts';
import type { Config } from '../../config/config.ts';
import type { ChartSettings, KnownChart } from '../../config/files/components.ts';
import type { ChartComponent, Component } from '../../model/ports/components.ts';
import {
  type CatalogContext,
  type ChartPreset,
  type ComponentDetector,
  UnknownValueError,
} from './chart-preset.ts';
import { COREDNS_DEPLOYMENT, coredns } from './coredns.ts';
import { KUBE_PROXY_DETECTORS, kubeProxy } from './kube-proxy.ts';
import { metricsServer } from './metrics-server.ts';
import { calico, cilium, flannel } from './network-plugins.ts';

export { type CatalogContext, COREDNS_DEPLOYMENT, type ComponentDetector, KUBE_PROXY_DETECTORS };

export interface CatalogEntry {
  name: string;
  detectors: ComponentDetector[];
  /** `waiting` says what is unknown, and which key to set. */
  component: Component | { waiting: string };
}

const PRESETS = new Map<string, ChartPreset>(
  Object.entries({ flannel, calico, cilium, coredns, metricsServer } satisfies Record<
    KnownChart,
    ChartPreset
  >),
);

/** In the order to install them in. */
export function catalogEntries(config: Config, context: CatalogContext): CatalogEntry[] {
  const { kubeProxy: proxy, charts, manifests, prune } = config.components;
  const entries: CatalogEntry[] = [];
  if (proxy)
    entries.push(toEntry('kubeProxy', KUBE_PROXY_DETECTORS, () => kubeProxy(proxy, config, context.facts)));
  for (const [name, settings] of charts) {
    const preset = PRESETS.get(name) ?? defaultPreset(name);
    entries.push(toEntry(name, preset.detectors, () => chartOf(name, settings, preset, config, context)));
  }
  if (manifests)
    entries.push(
      toEntry('manifests', [], () => ({ kind: 'objects', name: 'manifests', ...manifests, prune })),
    );
  return entries;
}

/** Where a chart is fetched from. Undefined if it is an archive. */
export function repositoryOf(name: string, settings: ChartSettings): string | undefined {
  return settings.archive ? undefined : (settings.repository ?? PRESETS.get(name)?.repository);
}

function toEntry(name: string, detectors: ComponentDetector[], make: () => Component): CatalogEntry {
  try {
    return { name, detectors, component: make() };
  } catch (error) {
    if (error instanceof UnknownValueError) return { name, detectors, component: { waiting: error.message } };
    throw error;
  }
}

/** For a chart with no preset. Config validation ensures that it has an archive, or a repository and a version. */
function defaultPreset(name: string): ChartPreset {
  return {
    repository: '',
    chart: name,
    version: '',
    namespace: name,
    release: name,
    detectors: [],
    values: () => ({}),
  };
}

function chartOf(
  name: string,
  settings: ChartSettings,
  preset: ChartPreset,
  config: Config,
  context: CatalogContext,
): ChartComponent {
  const { repository = preset.repository, chart = preset.chart, version = preset.version } = settings;
  const crdsChart = settings.archive ? undefined : preset.crdsChart?.(version);
  const crds = settings.crdsArchive ?? (crdsChart ? { repository, chart: crdsChart, version } : undefined);
  return {
    kind: 'chart',
    name,
    release: settings.release ?? preset.release,
    namespace: settings.namespace ?? preset.namespace,
    namespaceLabels: preset.namespaceLabels ?? {},
    source: settings.archive ?? { repository, chart, version },
    values: mergeValues(preset.values(config, context, settings.values), settings.values),
    ...(crds && { crds, runtimeCrds: preset.runtimeCrds }),
  };
}
