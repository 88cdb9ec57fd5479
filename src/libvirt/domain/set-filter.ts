import type { HostCache } from '../connection/host-cache.ts';
import { plugBackIn } from '../nat/lifecycle.ts';
import { interfacesOf, withFilter, withFilters } from './filter-refs.ts';
import { requireDomain } from './lifecycle.ts';

/**
 * The persistent definition comes last. libvirt takes any reference there, even one that keeps the domain from
 * starting, and a saved definition is looked at only while the persistent one names a filter.
 */
export async function setFilter(cache: HostCache, id: string, pool: string | null): Promise<void> {
  const { client, installation } = cache.context;
  const domain = await requireDomain(cache, id);
  // An update gives a NIC a new port without attaching its tap, after which nothing would show that it is loose.
  for (const name of cache.nat.view().keys())
    if (domain.definition.links.names.includes(name)) await plugBackIn(cache, name);
  const raw = domain.active ? await client.call('readDomain', id) : null;
  for (const nic of interfacesOf(raw?.liveXml ?? '')) {
    const [bare, wanted] = [withFilter(nic, installation, null), withFilter(nic, installation, pool)];
    if (wanted === nic && (bare === nic || !raw?.unboundFilter)) continue;
    // libvirt binds a filter only when the reference changes.
    if (wanted === nic) await client.call('updateLiveInterface', id, bare);
    await client.call('updateLiveInterface', id, wanted);
  }
  const redefine = async (how: 'define' | 'defineSaved', xml: string): Promise<void> => {
    const edited = withFilters(xml, installation, pool);
    if (edited !== xml) await (how === 'define' ? client.call(how, edited) : client.call(how, id, edited));
  };
  if (domain.state === 'saved')
    await redefine('defineSaved', (await client.call('savedDefinition', id)) ?? '');
  await redefine('define', await client.call('definition', id));
}
