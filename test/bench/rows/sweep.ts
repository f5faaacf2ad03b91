import { bounded, duration, megabytes, noted } from '../figures.ts';
import { fleetOf, runCommand } from '../fleet/commands.ts';
import { alternate, typical } from '../measure.ts';

export function measureSweep(bench, namespaces, rounds) {
  return bench.once(`sweep of ${namespaces}`, async () => {
    await fleetOf(bench, namespaces);
    const [runs] = await alternate([() => runCommand(bench, 'sweep')], { rounds });
    const writes = runs.flatMap((run) => run.writes);
    return { ...typical(runs), requests: runs[0].requests, writes };
  });
}

export function* sweepFigures({ requests, writes, time, memory }, namespaces) {
  yield bounded('sweep: writes', writes.length, 0);
  const each = (requests.length / namespaces).toFixed(1);
  yield noted('sweep: requests', `${requests.length}, or ${each} for each namespace`);
  // Only such reads could grow with the number of objects.
  const single = requests.filter(
    ({ verb, objectRef }) =>
      verb === 'get' &&
      objectRef &&
      !/^(namespaces|configmaps|validatingadmission)/.test(objectRef.resource),
  );
  yield bounded('sweep: reads of single workloads, claims, volumes', single.length, 0);
  yield noted(
    'sweep: time and peak memory of the command',
    `${duration(time)}, ${megabytes(memory)}`,
  );
}

export async function* sweep(bench) {
  yield* sweepFigures(await measureSweep(bench, 100, 3), 100);
}
