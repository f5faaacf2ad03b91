// One cluster through an installation's life, with the real Helm and the built command as its pods.
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { kubetender, run } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { chartImage } from '../support/helm.ts';
import { runPods } from '../support/pods.ts';
import { worldOf } from '../support/world.ts';

let sandbox, pods;
const world = worldOf(() => ({ sandbox }));
const cli = (args, input?) => kubetender(args, { input, env: { KUBECONFIG: sandbox.kubeconfig } });

beforeAll(async () => {
  sandbox = await startSandbox();
});
afterAll(async () => {
  await pods?.stop();
  await sandbox?.stop();
});

async function helm(words, values = {}) {
  const tools = await findTools(['helm']);
  const { code, stderr } = await run(tools.helm, [...words, '-n', 'kubetender'], {
    input: JSON.stringify({ image: chartImage, ...values }),
    env: { KUBECONFIG: sandbox.kubeconfig, HOME: sandbox.directory },
  });
  if (code !== 0) throw new Error(`helm ${words.join(' ')}: ${stderr}\n${pods?.logs()}`);
}

const chart = ['kubetender', 'infra/chart', '-f', '-', '--wait'];

async function doctor(...flags) {
  const { code, stdout, stderr } = await cli(['doctor', '-o', 'json', ...flags]);
  const checks = JSON.parse(stdout).checks.map(({ name, ...rest }) => [name, rest]);
  return { code, stderr, ...Object.fromEntries(checks) };
}

async function expectHealthy() {
  await eventually(async () =>
    expect(await (await pods.get('readyz')).json()).toEqual({ message: 'ok' }),
  );
  const { code, stderr, ...checks } = await doctor();
  expect(Object.entries(checks).filter(([, { state }]) => state !== 'ok')).toEqual([]);
  expect([code, stderr]).toEqual([0, expect.any(String)]);
}

describe('with manifests, and nothing running', () => {
  async function apply(config, ...flags) {
    const { stdout } = await cli(
      ['manifests', '--config', '-', ...flags],
      JSON.stringify({ ...config, aws: { admission: false } }),
    );
    await world.kubectl(['apply', '-f', '-'], stdout);
  }

  test('doctor fails on a check that it must skip', async () => {
    await apply({ chores: ['relabel'] });
    expect(await doctor()).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('could not be made'),
      RBAC: { state: 'ok' },
      'whole path': { state: 'skipped' },
    });
  });

  test('doctor finds the rights of a dropped chore, and its command removes them', async () => {
    await apply({ chores: ['pin-images'] });
    const { RBAC, 'whole path': path } = await doctor('--timeout', '1s');
    expect(RBAC).toMatchObject({
      state: 'failed',
      message: expect.stringContaining('kubetender:relabel'),
    });
    expect(path).toMatchObject({ state: 'failed', mend: expect.stringContaining('serve --watch') });
    expect(path.mend).not.toContain('forward-audit');
    await world.kubectl(RBAC.mend.split(' ').slice(1));
    expect(await doctor('--dry-run')).toMatchObject({ code: 0, RBAC: { state: 'ok' } });
  });

  test('doctor does not pass a CronJob that has never swept', async () => {
    const image = `${chartImage.repository}:1`;
    await apply(
      { chores: ['pin-images'] },
      '--in-cluster',
      '--image',
      image,
      '--schedule',
      '0 0 29 2 *',
    );
    expect(await doctor()).toMatchObject({
      code: 1,
      RBAC: { state: 'ok' },
      CronJob: { state: 'skipped' },
    });
    await world.remove('CronJob', 'kubetender', 'kubetender');
  });
});

describe('with Helm', () => {
  test('the chart takes over from the manifests, and its pod meets the restricted standard', async () => {
    await world.kubectl([
      'label',
      'namespace',
      'kubetender',
      'pod-security.kubernetes.io/enforce=restricted',
    ]);
    pods = runPods(sandbox);
    await helm(['install', ...chart, '--take-ownership', '--force-conflicts']);
    await expectHealthy();
  });

  test('an upgrade that drops a chore takes its rights, and a rollback brings them back', async () => {
    const rights = () => world.get('ClusterRole', '', 'kubetender:collect-claims');
    await helm(['upgrade', ...chart], { config: { chores: ['pin-images'] } });
    await eventually(() =>
      expect(pods.serving().output.stderr).toContain('Serving pin-images for'),
    );
    expect(await rights()).toBeUndefined();
    await helm(['rollback', 'kubetender', '--wait']);
    await eventually(() => expect(pods.serving().output.stderr).toContain('collect-claims for'));
    expect(await rights()).toBeDefined();
    await expectHealthy();
  });
});
