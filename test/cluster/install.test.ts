// One cluster through an installation's life, with the real Helm and the built command as its pods.
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { claimTools, PV, PVC } from '../support/claims.ts';
import { kubetender, run } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { frugal } from '../support/frugal.ts';
import { chartImage, renderChart } from '../support/helm.ts';
import { runPods } from '../support/pods.ts';
import { worldOf } from '../support/world.ts';

let sandbox, pods;
const world = worldOf(() => ({ sandbox }));
const tools = claimTools(world);
const cli = (args, input?) => kubetender(args, { input, env: { KUBECONFIG: sandbox.kubeconfig } });

beforeAll(async () => {
  sandbox = await startSandbox(frugal());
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

  test('doctor fails where only the chores for disks are installed', async () => {
    await apply({ chores: ['collect-claims'] });
    expect(await doctor('--timeout', '10s')).toMatchObject({
      code: 1,
      hold: { state: 'ok' },
      'whole path': { state: 'failed' },
    });
    await eventually(async () => expect(await world.list(PV)).toEqual([]));
  });

  test('doctor finds the rights of a dropped chore, and its command removes them', async () => {
    await apply({ chores: ['pin-images'] });
    const { RBAC, 'whole path': path } = await doctor('--timeout', '1s');
    expect(RBAC).toMatchObject({
      state: 'failed',
      message: expect.stringContaining('kubetender:collect-claims'),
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
  const disks = new Map();
  const metric = async (name) =>
    Number(
      new RegExp(`^kubetender_${name}\\S* (\\S+)`, 'm').exec(
        await (await pods.get('metrics')).text(),
      )?.[1],
    );

  /** Makes a PVC with data and deletes it. Only the hold keeps that disk until something runs. */
  async function lose(name) {
    const volume = await tools.createClaim('shop', name);
    await sandbox.disks.write({ namespace: 'shop', name }, 'data', name);
    disks.set(name, { volume, handle: (await world.get(PV, '', volume)).spec.csi.volumeHandle });
    await world.remove(PVC, 'shop', name);
    await eventually(async () => expect(await world.get(PVC, 'shop', name)).toBeUndefined());
  }

  async function expectAllQuarantined() {
    for (const [name, { volume, handle }] of disks) {
      await tools.expectVolume(volume, 'Released/Retain');
      expect(await sandbox.disks.read(handle, 'data')).toBe(name);
    }
  }

  test('after protect, the chart takes over from the manifests, and quarantines what was held', async () => {
    await world.kubectl([
      'label',
      'namespace',
      'kubetender',
      'pod-security.kubernetes.io/enforce=restricted',
    ]);
    await world.namespace({}, { name: 'shop' });
    expect(await cli(['protect', 'shop'])).toMatchObject({ code: 0 });
    await tools.createClaim('shop', 'living');
    await lose('before-install');
    pods = runPods(sandbox);
    await helm(['install', ...chart, '--take-ownership', '--force-conflicts']);
    await expectAllQuarantined();
    await expectHealthy();
  });

  test('the gauges follow changes, and each deleted PVC counts once', async () => {
    for (const name of ['one', 'two']) await lose(name);
    const names = [
      'quarantined_gibibytes',
      'protected_gibibytes',
      'held_volumes',
      'unprotected_claims',
    ];
    await eventually(async () => {
      expect(await Promise.all(names.map(metric))).toEqual([3, 1, 0, 0]);
      // A finding is announced after the write that moves the gauges.
      expect(await metric('findings_total\\S*"ClaimDeleted"')).toBe(3);
    });
  });

  test('a hold that is lost makes it unready and fails doctor, until it is back', async () => {
    await world.kubectl([
      'delete',
      'validatingadmissionpolicybinding',
      'kubetender-installed-hold',
      'kubetender-hold',
      '--ignore-not-found',
    ]);
    await eventually(async () =>
      expect((await (await pods.get('readyz')).json()).causes).toContain(
        'The hold: no binding enforces its policy',
      ),
    );
    await eventually(async () => expect(await metric('unprotected_claims')).toBe(1));
    expect(await doctor('--dry-run')).toMatchObject({ code: 1, hold: { state: 'failed' } });
    await helm(['upgrade', ...chart]);
    await expectHealthy();
  });

  test('an upgrade that drops the chores for disks, and its rollback, cost no held disk', async () => {
    const rights = () => world.get('ClusterRole', '', 'kubetender:protect-claims');
    await helm(['upgrade', ...chart], { config: { chores: ['pin-images'] } });
    await eventually(() =>
      expect(pods.serving().output.stderr).toContain('Serving pin-images for'),
    );
    expect(await rights()).toBeUndefined();
    await lose('while-dropped');
    expect(await tools.volume(disks.get('while-dropped').volume)).toBe('Bound/Delete');
    await helm(['rollback', 'kubetender', '--wait']);
    await expectAllQuarantined();
    expect(await rights()).toBeDefined();
  });

  test('an upgrade whose pod does not get ready leaves no old pod at work', async () => {
    const podAnnotations = { [podKnobs.neverReady]: 'true' };
    await helm(['upgrade', ...chart.slice(0, -1)], { config: { dryRun: true }, podAnnotations });
    await eventually(async () => {
      const all = await world.list('Pod', 'kubetender');
      expect(all).toMatchObject([{ metadata: { annotations: podAnnotations } }]);
    });
    await helm(['upgrade', ...chart]);
    await expectHealthy();
  });

  test('the Jobs of an uninstall that was rolled back leave the hold', async () => {
    const jobs = (await renderChart()).filter(({ kind }) => kind === 'Job');
    for (const hook of ['pre-delete', 'post-delete']) {
      const { args } = jobs.find(({ metadata }) => metadata.annotations['helm.sh/hook'] === hook)
        .spec.template.spec.containers[0];
      expect(await cli(args)).toMatchObject({ code: 0 });
    }
    await lose('after-rollback');
    await expectAllQuarantined();
    await expectHealthy();
  });

  test('uninstall quarantines what is held, and leaves no hold', async () => {
    // Frozen, so that the hook has to do it. It is woken in time to get in the way.
    const { child } = pods.serving();
    child.kill('SIGSTOP');
    await lose('before-uninstall');
    const uninstalling = helm(['uninstall', 'kubetender', '--wait']);
    await tools
      .expectVolume(disks.get('before-uninstall').volume, 'Released/Retain')
      .finally(() => child.kill('SIGCONT'));
    await uninstalling;
    await expectAllQuarantined();
    const kinds = [
      'ValidatingAdmissionPolicy',
      'ValidatingAdmissionPolicyBinding',
      'ClusterRoleBinding',
    ];
    const left = (await Promise.all(kinds.map((kind) => world.list(kind)))).flat();
    expect(
      left.map(({ metadata }) => metadata.name).filter((name) => name.startsWith('kubetender')),
    ).toEqual([]);
  });
});
