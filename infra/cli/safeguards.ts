import type { Config } from '../../events/config/config.ts';
import type { SettingKey } from '../../events/settings.ts';
import { defaultsFor, effective } from '../../functions/shared/settings/effective.ts';
import { isSafestChoice } from '../../functions/shared/settings/safety.ts';

type Defaults = Config['defaults'];

/** The settings whose absence makes a disk less safe. */
const safeguards: SettingKey[] = [
  'protect-claims',
  'reconcile-claims',
  'keep',
  'paused',
  'undo-window',
  'grace',
];

/** What the installation gives the namespaces of a glob, or any namespace, and the file does not. */
function gapsFor(glob: string | undefined, installed: Config, file: Config): Defaults {
  const [theirs, own] = [defaultsFor(glob, installed), defaultsFor(glob, file)];
  // `collect-claims` turns reconciling on, and with it the guard of a `keep` claim.
  const collects =
    effective('collect-claims', theirs).value.length > 0 &&
    !effective('collect-claims', own).source;
  const gaps: Defaults = {};
  for (const key of safeguards.filter((one) => !effective(one, own).source)) {
    const { text, value } = effective(key, theirs);
    if (key === 'reconcile-claims' && collects && value === 'disabled') gaps[key] = 'enabled';
    else if (text !== undefined) gaps[key] = text;
  }
  for (const key of ['collect-claims', 'teardown'] as const) {
    const [{ text }, { source }] = [effective(key, theirs), effective(key, own)];
    if (!source && isSafestChoice(key, text)) gaps[key] = text;
  }
  return gaps;
}

/** A file's configuration, with the installation's safeguards wherever the file says nothing of them. */
export function withSafeguardsOf(installed: Config, file: Config): Config {
  const both = (list: 'protectedLabels' | 'customUsers'): string[] => [
    ...new Set([...file.claims[list], ...installed.claims[list]]),
  ];
  const namespaceDefaults = { ...file.namespaceDefaults };
  for (const glob of Object.keys(installed.namespaceDefaults)) {
    const defaults = { ...gapsFor(glob, installed, file), ...namespaceDefaults[glob] };
    if (Object.keys(defaults).length > 0) namespaceDefaults[glob] = defaults;
  }
  return {
    ...file,
    defaults: { ...gapsFor(undefined, installed, file), ...file.defaults },
    namespaceDefaults,
    claims: {
      ...file.claims,
      protectedLabels: both('protectedLabels'),
      customUsers: both('customUsers'),
    },
  };
}
