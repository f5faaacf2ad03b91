import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../../../infra/sandbox/ports.ts';
import { start } from '../../support/command.ts';
import { eventually } from '../../support/eventually.ts';
import { claim, settings } from '../../support/manifests.ts';
import { bounded, duration, megabytes, noted } from '../figures.ts';
import { fleetOf } from '../fleet/commands.ts';
import { median, range, timed } from '../measure.ts';

export async function startWatch(bench, ...given) {
  const flags = [...given, '--metrics', `127.0.0.1:${await freePort()}`];
  const running = start(process.execPath, [await bench.bin(), 'serve', '--watch', ...flags]);
  process.once('exit', () => running.child.kill());
  await eventually(() => {
    if (!running.output.stderr.includes('Serving ') && running.child.exitCode === null)
      throw new Error(running.output.stderr);
  }, 600_000);
  if (running.child.exitCode !== null) throw new Error(running.output.stderr);
  return running;
}

/** From the creation of a claim until it is recorded on its volume, the provisioner's work included. */
export async function* protect(bench) {
  const { admin, kubeconfig } = await bench.sandbox();
  const create = (object) => admin.write({ verb: 'create', object });
  const metadata = { name: 'watched', annotations: settings({ 'protect-claims': 'enabled' }) };
  await create({ apiVersion: 'v1', kind: 'Namespace', metadata });
  const { child, output, done } = await startWatch(bench, '--kubeconfig', kubeconfig);
  const times = [];
  for (const index of range(20)) {
    const time = await timed(async () => {
      await create(claim('watched', `data-${index}`));
      while (!output.stdout.includes(`deletion of PersistentVolumeClaim watched/data-${index}.`))
        await sleep(10);
    });
    times.push(time);
  }
  child.kill();
  await done;
  yield noted('serve --watch: a new claim, median of 20', duration(median(times)));
  yield bounded('serve --watch: a new claim, slowest', Math.max(...times), 2000, duration);
}

export async function* watch(bench) {
  const fleet = await fleetOf(bench, 100);
  const { child, done } = await startWatch(bench, '--kubeconfig', fleet.kubeconfig);
  async function requestsWithin(time) {
    const { lines } = await fleet.audited(() => sleep(time));
    return lines.filter((line) => line.includes('"userAgent":"kubetender"')).length;
  }
  // The first sweep. At rest it reopens each watch every 45 s, and checks its health every 15 s.
  while ((await requestsWithin(5000)) > 20);
  yield bounded('serve --watch: requests in a minute at rest', await requestsWithin(60_000), 40);
  const status = readFileSync(`/proc/${child.pid}/status`, 'utf8');
  const memory = (field) => new RegExp(`${field}:\\s*(\\d+)`).exec(status)[1] * 1024;
  yield bounded('serve --watch: memory at rest', memory('VmRSS'), 150e6, megabytes);
  yield bounded('serve --watch: peak memory, with a sweep', memory('VmHWM'), 150e6, megabytes);
  child.kill();
  await done;
}
