import { setTimeout as sleep } from 'node:timers/promises';
import { second } from '../../events/duration.ts';
import { webhookTimeoutSeconds } from '../../functions/admit/deadline.ts';
import { eventually } from '../support/eventually.ts';
import { imageOf, pinning } from '../support/pinning.ts';
import { useServers } from '../support/registry-server.ts';
import { useWorld } from '../support/world.ts';

const serve = useServers();
const labels = { 'kubetender.io/admission': 'enabled' };
const sceneIn = (world) => pinning(world)({ 'pin-images': 'on-admission' }, { labels });

describe('with the time limit of a real cluster', () => {
  const registries = { insecure: [], timeoutSeconds: 30 };
  let hanging;
  beforeAll(async () => {
    hanging = await serve(() => undefined);
    registries.insecure.push(hanging.host);
  });
  const world = useWorld({
    admissionSeconds: webhookTimeoutSeconds,
    config: { chores: ['pin-images'], registries },
  });

  test('admit pins what it can before the API server gives up, when a registry hangs', async () => {
    const s = await sceneIn(world);
    const pinned = await s.push();
    const initContainers = [{ name: 'first', image: `${hanging.host}/tool:1` }];
    // Had the webhook missed its deadline, nothing would be pinned. A busy machine may cause that.
    await eventually(async () => {
      const { spec } = await world.admitted(s.manifest(s.tag(), { pod: { initContainers } }));
      expect(spec.template.spec).toMatchObject({ initContainers, containers: [{ image: pinned }] });
    });
  });
});

describe("with the sandbox's time limit", () => {
  let stall = 0;
  const stalling = (cluster) => ({
    ...cluster,
    with: (options) => stalling(cluster.with(options)),
    get: (...key) => sleep(stall).then(() => cluster.get(...key)),
  });
  const world = useWorld({
    config: { chores: ['pin-images'] },
    wrap: (cluster, name) => (name === 'admit' ? stalling(cluster) : cluster),
  });

  test('admit outlasts a stall at which a real cluster would go on without it', async () => {
    const [first, s] = [await sceneIn(world), await sceneIn(world)];
    const [probe, pinned] = [await first.push(), await s.push()];
    // The API server takes a moment to notice a new webhook.
    await eventually(async () =>
      expect(imageOf(await world.admitted(first.manifest(first.tag())))).toBe(probe),
    );

    stall = (webhookTimeoutSeconds + 1) * second;
    expect(imageOf(await world.admitted(s.manifest(s.tag())))).toBe(pinned);
  });
});
