import { readFileSync } from 'node:fs';
import { parseConfig } from '../../events/config/config.ts';
import { day } from '../../events/duration.ts';
import { recordOf } from '../../functions/shared/storage/volume/record.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { useWorld } from '../support/world.ts';

// A command that knows less of the configuration than the chores do weakens no undo.

const world = useWorld({
  config: {
    claims: { protectedLabels: ['team=data'] },
    namespaceDefaults: {
      'prod-*': { 'protect-claims': 'enabled', 'undo-window': '30d' },
      'guarded-*': { 'reconcile-claims': 'guarded' },
      'kept-*': { keep: 'enabled' },
      'collected-*': { 'collect-claims': 'when-deleted' },
    },
  },
});
const tools = claimTools(world);
const { collect, createClaim, expectDisk, disk: phaseOf } = tools;
const prices = { claims: { prices: { standard: 0.068 } } };

const cli = (args, config?) =>
  world.cli([...args, ...(config ? ['--config', '-'] : [])], { input: JSON.stringify(config) });

async function protectedClaim(name, options?) {
  const namespace = await world.namespace({}, { name, mute: true });
  const volume = await createClaim(namespace, 'data', options);
  await collect(namespace);
  return { namespace, volume };
}

async function expectWholeUndo(name, config?) {
  const { namespace, volume } = await protectedClaim(name);
  expect(await cli(['sweep', '-n', namespace], config)).toMatchObject({ code: 0 });
  expect(await phaseOf(volume)).toBe('Bound/Protected');
  expect(await cli(['collect', 'pvc/data', '-n', namespace], config)).toMatchObject({ code: 0 });
  await expectDisk(volume, 'Released/Retain');
  await collect(namespace);
  await collect(namespace, { now: later(29 * day) });
  expect(await phaseOf(volume)).toBe('Released/Retain');
}

test("a file of prices leaves the installation's protection and window", () =>
  expectWholeUndo('prod-prices', prices));

test('and its protected labels, and the command says so', async () => {
  const { namespace } = await protectedClaim('prod-labels', { labels: { team: 'data' } });
  expect(await cli(['collect', 'pvc/data', '-n', namespace], prices)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('installed safeguards'),
  });
  expect((await world.get(PVC, namespace, 'data')).metadata.deletionTimestamp).toBeUndefined();
});

test('a file that turns protection off gives notice, which the installation calls off', async () => {
  const { namespace, volume } = await protectedClaim('prod-off');
  const config = { namespaceDefaults: { 'prod-*': { 'protect-claims': 'disabled' } } };
  expect((await cli(['sweep', '-n', namespace], config)).stdout).toContain('ProtectionEnding');
  await collect(namespace, { now: later(31 * day) });
  expect(await phaseOf(volume)).toBe('Bound/Protected');
  expect(recordOf(await world.get(PV, '', volume)).ending).toBeUndefined();
});

describe('with no installed configuration', () => {
  beforeAll(() => world.remove('ConfigMap', 'kubetender', 'installation'));

  test('what a default gave stays', () => expectWholeUndo('prod-unknown'));

  test('also through a replay and a restore', async () => {
    const { namespace, volume } = await protectedClaim('prod-restored');
    const lines = readFileSync(world.sandbox.auditLog, 'utf8').split('\n').slice(0, -1);
    const input = lines.filter((line) => line.includes(namespace)).join('\n');
    expect(await world.cli(['replay', '-'], { input })).toMatchObject({ code: 0 });
    await world.remove(PVC, namespace, 'data');
    await expectDisk(volume, 'Released/Retain');
    expect(await cli(['restore', '--all', '-n', namespace])).toMatchObject({ code: 0 });
    expect(await phaseOf(volume)).toBe('Bound/Protected');
    expect(recordOf(await world.get(PV, '', volume)).undoWindow).toBe(30 * day);
  });

  test('until something says disabled', async () => {
    const { namespace, volume } = await protectedClaim('prod-disabled');
    await world.annotate('Namespace', '', namespace, { 'protect-claims': 'disabled' });
    await cli(['sweep', '-n', namespace]);
    await expectDisk(volume, 'Bound/Delete');
  });

  test.concurrent.each([
    ['collected-bare', {}, 'Bound/Protected'],
    ['collected-vanished', { keep: null }, 'Bound/Protected'],
    ['collected-alone', { 'collect-claims': 'disabled' }, 'Bound/Protected'],
    ['collected-disabled', { keep: 'disabled', 'protect-claims': 'disabled' }, 'Bound/Delete'],
  ])('keep protects until a word calls it off, in %s', async (name, edit, phase) => {
    const { namespace, volume } = await protectedClaim(name, { settings: { keep: 'enabled' } });
    expect(await phaseOf(volume)).toBe('Bound/Protected');
    await world.annotate(PVC, namespace, 'data', edit);
    await cli(['sweep', '-n', namespace]);
    await expectDisk(volume, phase);
  });

  async function guardedSet(name, values = {}) {
    const namespace = await world.namespace(values, { name, mute: true });
    const [volume] = await tools.createSet(namespace, { whenDeleted: 'Delete' });
    await tools.reconcile(namespace);
    await tools.expectOwners(namespace, { 'data-db-0': ['Namespace', 'StatefulSet'] });
    return { namespace, volume };
  }

  test.concurrent.each([
    ['guarded-plain', {}, 'Bound/Delete'],
    ['kept-reconciled', { 'reconcile-claims': 'enabled' }, 'Bound/Protected'],
    ['collected-kept', { keep: 'enabled' }, 'Bound/Protected'],
  ])('a guard that rests on a default stays, in %s', async (name, values, phase) => {
    const { namespace, volume } = await guardedSet(name, values);
    await collect(namespace);
    expect(await phaseOf(volume)).toBe(phase);
    expect(await cli(['sweep', '-n', namespace])).toMatchObject({ code: 0 });
    await tools.deleteSet(namespace);
    expect(await tools.owners(namespace)).toEqual({ 'data-db-0': ['Namespace'] });
    expect(await phaseOf(volume)).toBe(phase);
    expect(await tools.state(namespace, 'data-db-0', 'origin')).toBeDefined();
  });

  test.concurrent.each([
    ['guarded-disabled', {}, 'disabled'],
    ['guarded-enabled', {}, 'enabled'],
    ['annotated', { 'reconcile-claims': 'guarded' }, null],
  ])('an annotation still takes a guard off, in %s', async (name, values, value) => {
    const { namespace } = await guardedSet(name, values);
    await world.annotate('Namespace', '', namespace, { 'reconcile-claims': value });
    await cli(['sweep', '-n', namespace]);
    expect(await tools.owners(namespace)).toEqual({ 'data-db-0': ['StatefulSet'] });
  });

  test.concurrent('and so does a default that has gone, after notice', async () => {
    const { namespace } = await guardedSet('guarded-no-more');
    await tools.reconcile(namespace, { config: parseConfig({}) });
    expect(await tools.owners(namespace)).toEqual({ 'data-db-0': ['Namespace', 'StatefulSet'] });
    await tools.reconcile(namespace, { config: parseConfig({}), now: later(8 * day) });
    expect(await tools.owners(namespace)).toEqual({ 'data-db-0': ['StatefulSet'] });
  });
});
