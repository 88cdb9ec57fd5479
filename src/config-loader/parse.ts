import { withYamlBudget } from '../common/yaml/budget.ts';
import type { Config } from '../config/config.ts';
import { ConfigDocument, type ReadOptions } from '../config/document.ts';
import { checkAccess, readComponents } from '../config/files/components.ts';
import { readControlPlaneFiles } from '../config/files/control-plane.ts';
import { readSite } from '../config/files/site.ts';
import { readSnippets } from '../config/files/snippets.ts';
import { poolEntries } from '../config/pool-entries.ts';
import { resolveConfig } from '../config/resolve.ts';
import type { ConfigFile } from '../config/schema/config-file.ts';
import { components } from '../config/schema/sections/components.ts';
import { site } from '../config/schema/sections/site.ts';
import { checkSchema } from '../config/validate/against-schema.ts';
import { checkRules } from '../config/validate/cross-key-rules.ts';
import { checkSchedules } from '../config/validate/schedules.ts';
import { checkFirstBoot, refuseTooManyFirstBoots } from './check-first-boot.ts';

type MoreChecks = (document: ConfigDocument, draft: Partial<ConfigFile>) => void;

/**
 * Throws one Fault that lists every error. `checkMore` may add its own, from the valid parts of the file.
 * Reads only the files that go into workers and components: `file` just names the text and anchors its relative paths.
 */
export function parseConfig(
  text: string,
  file: string,
  checkMore?: MoreChecks,
  options?: ReadOptions,
): Config {
  return withYamlBudget(() => checkAndResolve(new ConfigDocument(text, file, options), checkMore));
}

function checkAndResolve(document: ConfigDocument, checkMore: MoreChecks | undefined): Config {
  const draft = checkSchema(document);
  refuseTooManyFirstBoots(document, draft);
  checkRules(document, draft);
  checkAccess(document, draft.access);
  checkMore?.(document, draft);
  const contents = {
    site: readSite(document, draft.site ?? site.parse({})),
    components: readComponents(document, draft.components ?? components.parse({})),
    snippets: new Map(
      poolEntries(draft).map((entry) => [entry.name, readSnippets(document, entry, draft.machines ?? {})]),
    ),
    controlPlane: readControlPlaneFiles(document, draft.controlPlane),
  };
  document.throwIfErrors();
  document.finishReading();
  const config = resolveConfig(document, draft as ConfigFile, contents);
  checkSchedules(document, config);
  checkFirstBoot(document, config);
  document.throwIfErrors();
  const warnings = [...document.warnings(), ...(config.components.manifests?.problems ?? [])];
  return { ...config, written: document.data, warnings };
}
