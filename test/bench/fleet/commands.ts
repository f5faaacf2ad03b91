import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runMeasured } from '../measure.ts';

/** The requests that kubetender's processes make while `work` runs, from the audit log. */
export async function requestsOf(fleet, work) {
  const { result, lines } = await fleet.audited(work);
  const requests = lines
    .filter((line) => line.includes('"userAgent":"kubetender"'))
    .map((line) => JSON.parse(line));
  if (requests.length === 0) throw new Error('The audit log shows no request');
  // A sweep proves the hold by a dry run, which stores nothing.
  const writes = requests.filter(
    ({ verb, requestURI }) =>
      verb !== 'get' && verb !== 'list' && !requestURI.includes('dryRun=All'),
  );
  return { ...result, requests, writes };
}

/** Runs the built bin on the fleet, with `-o json`. */
export async function runCommand(bench, command, ...flags) {
  const fleet = await bench.fleet();
  const output = join(bench.folder, `${command}.json`);
  const args = [
    await bench.bin(),
    command,
    '--kubeconfig',
    fleet.kubeconfig,
    '-o',
    'json',
    ...flags,
  ];
  const run = await requestsOf(fleet, () => runMeasured(process.execPath, args, { output }));
  return { ...run, report: JSON.parse(readFileSync(output, 'utf8')) };
}

/** The fleet with this many namespaces, at rest. */
export function fleetOf(bench, namespaces) {
  return bench.once(`fleet of ${namespaces}`, async () => {
    const fleet = await bench.fleet();
    await fleet.growTo(namespaces);
    // A copied ledger has the fingerprints of the model's orphans, and the hold lists no copy. One sweep puts that right.
    const config = join(bench.folder, 'collect-only.json');
    writeFileSync(config, JSON.stringify({ chores: ['collect-claims'] }));
    const { report } = await runCommand(bench, 'sweep', '--config', config);
    const action = report.actions.find(({ reason }) => reason !== 'HoldUpdated');
    if (action) throw new Error(`A copy was not at rest: ${action.message}`);
    return fleet;
  });
}
