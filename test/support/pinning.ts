import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pinImages } from '../../functions/pin-images/chore.ts';
import { podSpecOf } from '../../functions/shared/workloads/admission.ts';
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { run } from './command.ts';
import { eventually } from './eventually.ts';
import { workload } from './manifests.ts';

export const recordKey = 'state.kubetender.io/pins';

export const imageOf = (object) => podSpecOf(object).containers[0].image;

/** What the tests of pinning do in a world. Each namespace has a repository of its own. */
export function pinning(world) {
  async function tool(program, args) {
    const { code, stdout, stderr } = await run(program, args);
    if (code !== 0) throw new Error(`${program} ${args.join(' ')}: ${stderr}`);
    return stdout.trim();
  }

  return async function scene(settings = {}, options = {}) {
    const ns = await world.namespace(settings, options);
    const tag = (name = '1') => `${world.sandbox.registry}/${ns}/app:${name}`;
    const get = (kind = 'Deployment', name = 'web') => world.get(kind, ns, name);
    const crane = (...args) => tool(world.sandbox.tools.crane, args);
    const manifest = (image, more = {}, kind = 'Deployment', name = 'web') =>
      workload(kind, ns, name, { ...more, pod: { image, ...more.pod } });
    return {
      ns,
      tag,
      get,
      crane,
      manifest,
      /** Moves a tag to a new build, and returns the reference pinned to it. */
      push: async (name = '1') => `${tag(name)}@${await world.sandbox.pushImage(tag(name))}`,
      create: (object) => world.admin.write({ verb: 'create', object }, { fieldManager: 'test' }),
      apply: (object, ...flags) =>
        world.kubectl(['apply', '-f', '-', ...flags], JSON.stringify(object)),
      kubectl: (...args) => world.kubectl(['-n', ns, ...args]),
      ready: (kind = 'Deployment', name = 'web') => world.ready(kind, ns, name),
      /** Runs the chore once more, as a sweep would. */
      look: (kind = 'Deployment', name = 'web', more = {}) =>
        world.run(pinImages, { kind, namespace: ns, name }, more),
      finding: (reason) =>
        eventually(() => {
          const found = world.outcomes(ns).findLast((outcome) => outcome.reason === reason);
          expect(found).toBeDefined();
          return found;
        }),

      /** Waits until the template has this image, the chore owns no field and the pods are ready. */
      async runs(image, kind = 'Deployment', name = 'web') {
        await eventually(async () => {
          const object = await get(kind, name);
          expect(imageOf(object)).toBe(image);
          expect(object.metadata.managedFields.map(({ manager }) => manager)).not.toContain(
            'kubetender',
          );
        });
        return kind === 'CronJob' ? get(kind, name) : world.ready(kind, ns, name);
      },

      /** Installs or upgrades a release whose one template is this object. */
      async helm(object) {
        const { helm } = await findTools(['helm']);
        const chart = mkdtempSync(join(world.sandbox.directory, 'chart-'));
        mkdirSync(join(chart, 'templates'));
        writeFileSync(join(chart, 'Chart.yaml'), 'apiVersion: v2\nname: web\nversion: 1.0.0\n');
        writeFileSync(join(chart, 'templates/web.yaml'), JSON.stringify(object));
        return tool(helm, [
          'upgrade',
          '--install',
          'web',
          chart,
          '-n',
          ns,
          '--kubeconfig',
          world.sandbox.kubeconfig,
        ]);
      },
    };
  };
}
