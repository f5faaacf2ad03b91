// The sandbox runs no containers. This runs the built command in place of kubetender's own pods.
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { freePort } from '../../infra/sandbox/ports.ts';
import { commandPath, start } from './command.ts';
import { worldOf } from './world.ts';

const namespace = 'kubetender';

/** Each pod gets its own arguments, Secrets and service account. A Job's pod ends as its process does. */
export function runPods(sandbox, env = {}) {
  const world = worldOf(() => ({ sandbox }));
  const processes = new Map();
  let isStopped = false;

  async function mountSecrets({ containers: [{ volumeMounts = [] }], volumes }, root) {
    for (const { name, mountPath } of volumeMounts) {
      const { secret } = volumes.find((volume) => volume.name === name);
      if (!secret) continue;
      const { data } = await world.get('Secret', namespace, secret.secretName);
      mkdirSync(join(root, mountPath), { recursive: true });
      for (const { key, path } of secret.items)
        writeFileSync(join(root, mountPath, path), Buffer.from(data[key], 'base64'));
    }
  }

  async function end({ name }, { code, stderr }) {
    if (code === 0)
      return world.patch('Pod', namespace, name, {
        metadata: { labels: { [podKnobs.succeed]: 'true' } },
      });
    const patch = JSON.stringify({ status: { phase: 'Failed', message: stderr } });
    await world.kubectl([
      'patch',
      'pod',
      name,
      '-n',
      namespace,
      '--subresource=status',
      '-p',
      patch,
    ]);
  }

  async function launch({ metadata, spec }) {
    const root = mkdtempSync(join(sandbox.directory, 'pod-'));
    await mountSecrets(spec, root);
    const kubeconfig = JSON.parse(readFileSync(sandbox.kubeconfig, 'utf8'));
    const token = await world.kubectl([
      'create',
      'token',
      spec.serviceAccountName,
      '-n',
      namespace,
    ]);
    kubeconfig.users[0].user.token = token.trim();
    const KUBECONFIG = join(root, 'kubeconfig');
    writeFileSync(KUBECONFIG, JSON.stringify(kubeconfig));
    const at = `127.0.0.1:${await freePort()}`;
    const args = spec.containers[0].args.map((word) =>
      word.replace(/^\//, `${root}/`).replace(/^0\.0\.0\.0:.*/, at),
    );
    const running = start(process.execPath, [commandPath, ...args], {
      env: { ...env, KUBECONFIG, HOME: '/dev/null' },
    });
    const isJob = spec.restartPolicy === 'Never';
    if (isJob) running.done.then((result) => end(metadata, result)).catch(() => undefined);
    return { ...running, at, isJob };
  }

  async function follow() {
    while (!isStopped) {
      const pods = (await world.list('Pod', namespace)).filter(
        ({ metadata }) => !metadata.deletionTimestamp,
      );
      for (const pod of pods)
        if (!processes.has(pod.metadata.uid)) processes.set(pod.metadata.uid, await launch(pod));
      for (const [uid, { child }] of processes)
        if (!child.killed && !pods.some(({ metadata }) => metadata.uid === uid)) child.kill();
      await sleep(200);
    }
  }

  const following = follow();
  const serving = () => [...processes.values()].findLast(({ isJob }) => !isJob);
  return {
    /** The process of the Deployment's newest pod. */
    serving,
    get: (page) => fetch(`http://${serving().at}/${page}`),
    logs: () =>
      [...processes.values()].map(({ output }) => output.stdout + output.stderr).join('\n'),
    async stop() {
      isStopped = true;
      await following;
      for (const { child } of processes.values()) child.kill('SIGKILL');
      await Promise.all([...processes.values()].map(({ done }) => done));
    },
  };
}
