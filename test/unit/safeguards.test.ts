import { parseConfig } from '../../events/config/config.ts';
import { defaultsFor, effective } from '../../functions/shared/settings/effective.ts';
import { withSafeguardsOf } from '../../infra/cli/safeguards.ts';

const all = (defaults) => ({ defaults });
const by = (glob, defaults) => ({ namespaceDefaults: { [glob]: defaults } });
const [short, long] = [{ 'undo-window': '1h' }, { 'undo-window': '30d' }];
const optOuts = { 'collect-claims': 'false' };
const collecting = { 'collect-claims': 'when-deleted' };

test.each([
  ['a default fills a gap', all(long), {}, 'undo-window', '30d'],
  ['a glob fills a gap', by('dev-*', long), {}, 'undo-window', '30d'],
  [
    'a glob still outranks its own defaults',
    { ...all(short), ...by('dev-*', long) },
    {},
    'undo-window',
    '30d',
  ],
  ["the file's default outranks a glob", by('dev-*', short), all(long), 'undo-window', '30d'],
  ['so does its wider glob', by('dev-*', short), by('d*', long), 'undo-window', '30d'],
  ['and its narrower one', by('d*', short), by('dev-*', long), 'undo-window', '30d'],
  ['an opt-in to removal is not taken over', all(collecting), {}, 'collect-claims', undefined],
  ['an opt-out of it is', by('dev-*', optOuts), all({}), 'collect-claims', 'false'],
  [
    'and so is the reconciling that an opt-in implies',
    all(collecting),
    {},
    'reconcile-claims',
    'enabled',
  ],
  [
    'which does not weaken a guard',
    { ...all({ 'reconcile-claims': 'guarded' }), ...by('dev-*', collecting) },
    {},
    'reconcile-claims',
    'guarded',
  ],
])('%s', (_, installed, file, key, text) => {
  const config = withSafeguardsOf(parseConfig(installed), parseConfig(file));
  expect(effective(key, defaultsFor('dev-1', config)).text).toBe(text);
});

test('the installed configuration itself is left as it is', () => {
  const config = parseConfig({
    ...all({ ...long, ...collecting }),
    ...by('preview-*', { teardown: '7d' }),
  });
  expect(withSafeguardsOf(config, config)).toEqual(config);
});
