// Snippets that the config marks as templates. Their variables are filled in after parsing, so a value is never syntax.
import { type Document, visit } from 'yaml';
import { Fault } from '../../common/fault.ts';
import { familyOf } from '../../common/ip.ts';
import { spellingHint } from '../../common/spelling.ts';
import type { Snippet } from '../../config/files/snippets.ts';
import type { Slot } from '../../model/formats/worker.ts';
import { quote } from '../shell.ts';

/** Loose, so that a slip is an error and not text. A second `$` before it makes it text. */
const REFERENCE = /(\$?)\$\{\s*drover\.([\w.-]*)\s*(\}?)/gi;
/** As `butane` writes one into a data URL. */
const ENCODED_REFERENCE = /(?:\$|%24)%7Bdrover\.([\w.-]*)%7D/gi;

/** A value, or why this worker has none. */
type Variables = ReadonlyMap<string, string | { missing: string }>;

function variablesOf({ name, pool, fqdn, nics }: Slot): Variables {
  const noDns = { missing: 'the config has no dns' };
  const leased = { missing: 'its address comes by DHCP, after first boot has been written' };
  const ofNics = nics.flatMap(({ addresses, dhcp }, index) => {
    const of = (family: string, label: string): string | { missing: string } =>
      addresses.find((address) => familyOf(address) === family) ?? { missing: `its network has no ${label}` };
    const values = {
      address: addresses[0] ?? '',
      addresses: addresses.join(),
      ipv4: of('ipv4', 'IPv4'),
      ipv6: of('ipv6', 'IPv6'),
    };
    // By place and not by the network's name, which can change without a roll.
    return [...(index === 0 ? [''] : []), `nic${index + 1}.`].flatMap((prefix) =>
      Object.entries(values).map(([key, value]) => [prefix + key, dhcp ? leased : value] as const),
    );
  });
  const names = { name, pool, fqdn: fqdn ?? noDns, domain: fqdn?.slice(name.length + 1) ?? noDns };
  return new Map([...Object.entries(names), ...ofNics]);
}

function problemWith(variables: Variables, name: string, shown: string): string | undefined {
  const value = variables.get(name);
  if (value === undefined) {
    const known = [...variables.keys()];
    const common = known.filter((each) => !/nic\d/i.test(each)).join(', ');
    return `${shown} is not a variable${spellingHint(name, known) || `; there are ${common}`}`;
  }
  if (typeof value !== 'string') return `${shown} has no value, since ${value.missing}`;
  // The text around it may be a command line or a unit file.
  return quote(value) === value ? undefined : `${shown} is not a single plain word`;
}

function refuse({ name, text }: Snippet, problems: readonly [offset: number, message: string][]): void {
  const lines = problems
    .slice(0, 20)
    .map(([offset, message]) => `${name}:${text.slice(0, offset).split('\n').length}: ${message}`);
  if (lines.length > 0) throw new Fault('InvalidSnippet', lines.join('\n'));
}

/** Fills in the text values of a template's parsed document. Any other snippet is left as it is. */
export function fillTemplate(snippet: Snippet, document: Document, slot: Slot): void {
  if (!snippet.template) return;
  const variables = variablesOf(slot);
  const problems: [number, string][] = [];
  visit(document, {
    Scalar(role, scalar) {
      const { value, range } = scalar;
      if (typeof value !== 'string') return;
      const text = value.startsWith('data:') ? value.replace(ENCODED_REFERENCE, '$${drover.$1}') : value;
      let from = range?.[0] ?? 0;
      scalar.value = text.replace(REFERENCE, (whole: string, escaped: string, name: string, end: string) => {
        const found = problems.length < 20 ? snippet.text.indexOf(whole, from) : -1;
        const offset = found >= 0 && found < (range?.[1] ?? 0) ? found : from;
        from = offset + 1;
        if (escaped) return whole.slice(1);
        const problem =
          (!end && `${whole.trim()} lacks its closing brace`) ||
          (role === 'key' && `${whole} can be used in a value, but not in a key`) ||
          problemWith(variables, name, whole);
        if (problem) problems.push([offset, problem]);
        return problem ? whole : String(variables.get(name));
      });
    },
  });
  refuse(snippet, problems);
}

/** For the start of a script's command line. A script may be in any language, so its own text is never changed. */
export function scriptEnvironment(snippet: Snippet, slot: Slot): string {
  if (!snippet.template) return '';
  const toName = (name: string): string => `DROVER_${name.toUpperCase().replace('.', '_')}`;
  const variables: Variables = new Map([...variablesOf(slot)].map(([name, value]) => [toName(name), value]));
  const { text } = snippet;
  const own = new Set([...text.matchAll(/\b(DROVER_\w+)=/g)].map(([, name]) => name));
  const problems = [
    ...[...text.matchAll(REFERENCE)].map(({ 0: whole, 2: name = '', index }): [number, string] => [
      index,
      `a script gets its variables in the environment: write $${toName(name)} for ${whole.trim()}`,
    ]),
    // With a default, as in ${DROVER_FQDN:-none}, the script provides for a value that is missing.
    ...[...text.matchAll(/\$\{?(DROVER_\w+)(:?[-+])?/g)].flatMap(
      ({ 0: whole, 1: name = '', 2: fallback, index }): [number, string][] => {
        const provided = own.has(name) || (fallback && whole.startsWith('${') && variables.has(name));
        const problem = !provided && problemWith(variables, name, `$${name}`);
        return problem ? [[index, problem]] : [];
      },
    ),
  ];
  refuse(snippet, problems);
  return [...variables]
    .flatMap(([name, value]) => (typeof value === 'string' ? `${name}=${quote(value)} ` : []))
    .join('');
}
