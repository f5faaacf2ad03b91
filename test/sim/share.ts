import { explain, explore, kindOf, seedsFrom } from './explorer.ts';

// One process of `explore.ts`.

const { first, count, stride, without } = JSON.parse(process.argv[2]);
const explained = new Set();
for await (const one of explore(seedsFrom(first, count, stride), without)) {
  const { seed, history, violation, seen } = one;
  const kind = violation && kindOf(violation);
  const story = kind && !explained.has(kind) && (await explain(seed, history, violation));
  explained.add(kind);
  process.send({ seed, kind, story, seen });
}
const { user, system } = process.cpuUsage();
process.send({ cpu: (user + system) / 1000 }, () => process.disconnect());
