import { eventually } from '../support/eventually.ts';
import { startFaultyWorld } from '../support/soak/faults.ts';
import { randomFrom } from '../support/soak/random.ts';
import { createTenant } from '../support/soak/tenant.ts';

// See docs/testing.md. `npm run soak` sets these higher.
const runs = Number(process.env.SOAK_RUNS ?? 1);
const steps = Number(process.env.SOAK_STEPS ?? 16);
const firstSeed = Number(process.env.SOAK_SEED ?? 1);

const violations: string[] = [];
const fates: Record<string, number> = {};
let faulty;

beforeAll(async () => {
  faulty = await startFaultyWorld();
  for (const tag of ['a', 'b', 'c']) await faulty.world.sandbox.pushImage(`app:${tag}`);
});

afterAll(async () => {
  await faulty.stop();
  const lines = (counts) =>
    Object.entries(counts)
      .sort()
      .map(([name, count]) => `  ${name}: ${count}`);
  const report = [
    `Soak: ${runs} runs of ${2 * steps} changes, ${violations.length} violations.`,
    'Faults injected:',
    ...lines(faulty.injected),
    'Volumes:',
    ...lines(fates),
  ];
  process.stdout.write(`${report.join('\n')}\n`);
});

/** Each kind of change comes once before any comes again, so that a short run has them all. */
async function change(tenant, random, count, secondWorkers) {
  const deck = (tenant.deck ??= []);
  for (let step = 0; step < count; step++) {
    if (deck.length === 0) deck.push(...Object.values(tenant.changes));
    const [next] = deck.splice(random.below(deck.length), 1);
    await next();
    if (step % 4 === 1) secondWorkers.push(faulty.secondWorker(tenant.namespace));
    if (step % 8 === 2) faulty.poison();
    // Lets the chores work between changes. A sweep that fails is one more fault.
    if (step % 4 === 3) await faulty.world.host.sweep().catch(() => undefined);
  }
}

const seeds = Array.from({ length: runs }, (_, index) => firstSeed + index);

test.each(seeds)(
  'after the faults of seed %i, sweeps alone converge and nothing is lost',
  async (seed) => {
    const { world } = faulty;
    const randoms = ['one', 'other'].map((name) => randomFrom(`${name} ${seed}`));
    const tenants = await Promise.all(
      randoms.map((random, index) => createTenant(faulty, random, index === 1)),
    );
    const all = async (question) =>
      (await Promise.all(tenants.map((tenant) => tenant[question]()))).flat();

    const secondWorkers = [];
    const half = () =>
      Promise.all(
        tenants.map((tenant, index) => change(tenant, randoms[index], steps / 2, secondWorkers)),
      );
    faulty.begin(seed);
    await half();
    await faulty.restartApiServer();
    await half();
    await Promise.all(secondWorkers);
    faulty.end();

    let left = [];
    await eventually(async () => {
      faulty.requests.length = 0;
      left = await all('shortfalls');
      await world.sweep();
      left.push(
        ...faulty.requests
          .filter((request) => !request.startsWith('GET'))
          .map((request) => `a sweep wrote: ${request}`),
      );
      expect(left).toEqual([]);
    }, 240_000).catch((error) => left.length > 0 || Promise.reject(error));

    const found = [...left, ...(await all('losses'))];
    violations.push(...found);
    for (const fate of await all('fates')) fates[fate] = (fates[fate] ?? 0) + 1;
    expect(found).toEqual([]);
    for (const { namespace } of tenants) await world.remove('Namespace', '', namespace);
  },
  900_000,
);

test('the checks notice work that is not done, and a volume that is lost', async () => {
  const { world } = faulty;
  const last = { pick: (items) => items.at(-1), chance: () => false };
  const { namespace, changes, shortfalls, losses } = await createTenant(faulty, last);
  await changes.createSet();
  await changes.deploy();
  await changes.scaleDown();
  expect([await shortfalls(), await losses()]).toEqual([
    ['web2 is not pinned', 'db1 is not pinned', 'data-db1-2 is an orphan'].map(
      (problem) => `${namespace}/${problem}`,
    ),
    [],
  ]);

  await world.remove('PersistentVolumeClaim', namespace, 'data-db1-2');
  await eventually(async () =>
    expect(await losses()).toEqual([expect.stringMatching(/data-db1-2 is lost.*admin delete/s)]),
  );
});
