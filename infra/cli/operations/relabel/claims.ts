import pMap from 'p-map';
import type { Sizes } from '../../../../functions/relabel/index.ts';
import { ignoreForbidden } from '../../../../functions/shared/kubernetes/errors.ts';
import { describe, type StatefulSet } from '../../../../functions/shared/kubernetes/objects.ts';
import {
  bytesOf,
  sizeText,
  costOf,
  readPricing,
  toCents,
} from '../../../../functions/shared/storage/cost.ts';
import { Failure } from '../../errors.ts';
import { printTable } from '../../table.ts';
import { print, progress } from '../../terminal.ts';
import { runUntilDone } from '../until-done.ts';
import type { Job } from './job.ts';
import { capacityOf, type Growth } from './resize/claims.ts';
import { growClaims, type GrowthState } from './resize/grow.ts';

const signed = (dollars: number | null): string =>
  dollars === null ? 'unknown' : `+$${dollars.toFixed(2)}`;

/** Each claim with its sizes, and what the growth adds to the monthly bill. */
export async function showGrowths(
  { target, flags, report }: Job,
  growths: Growth[],
): Promise<void> {
  const { cluster, config } = target;
  const volumes = await pMap(
    growths,
    async ({ claim: { spec } }) =>
      spec?.volumeName
        ? cluster.get('PersistentVolume', '', spec.volumeName).catch(ignoreForbidden)
        : undefined,
    { concurrency: 8 },
  );
  const found = volumes.filter((volume) => volume !== undefined);
  const pricing = await readPricing(cluster, config, found);
  const rows = growths.map(({ claim, size }, index) => {
    const disk = volumes[index] ?? claim;
    const before = costOf(disk, pricing);
    const after = costOf(disk, pricing, Math.max(before.bytes, bytesOf(size)));
    const added = (after.monthlyCost ?? NaN) - (before.monthlyCost ?? NaN);
    const addedUsdPerMonth = Number.isNaN(added) ? null : toCents(added);
    const from = sizeText(capacityOf(claim));
    return { name: claim.metadata.name, from, to: size, addedUsdPerMonth };
  });
  report.claims = rows;
  if (flags.output === 'json' || rows.length === 0) return;
  printTable(
    ['CLAIM', 'FROM', 'TO', 'PER MONTH'],
    rows.map(({ name, from, to, addedUsdPerMonth }) => [name, from, to, signed(addedUsdPerMonth)]),
  );
  const total = rows.reduce((sum, { addedUsdPerMonth }) => sum + (addedUsdPerMonth ?? NaN), 0);
  print(
    Number.isNaN(total)
      ? 'The change in monthly cost is unknown. Give the StorageClass a price in claims.prices.\n'
      : `The monthly cost changes by ${signed(total)}.\n`,
  );
}

/** Asks for the new sizes, before the set is touched: if one is refused, the set stays as it is. */
export async function requestGrowth(job: Job, set: StatefulSet, sizes: Sizes): Promise<void> {
  const { target, object, report } = job;
  const { ending, actions, findings } = await runUntilDone(growClaims(set, sizes), object, target);
  report.actions.push(...actions);
  report.findings.push(...findings);
  if (ending !== 'done')
    throw new Failure(
      'Not every claim took its new size. Mend the cause, and run the command again.',
    );
}

/** Waits for the capacity. It also grows a claim that the old set made at the last moment. */
export async function awaitGrowth(job: Job, sizes: Sizes): Promise<void> {
  const { target, object, report } = job;
  const set = await target.cluster.get('StatefulSet', object.namespace, object.name);
  if (!set) throw new Failure(`${describe(object)} was deleted meanwhile.`);
  const told = new Map<string, string>();
  const tell = (states: GrowthState[]): void => {
    for (const { claim, text } of states) {
      if (told.get(claim.metadata.uid) !== text) progress(`${describe(claim)} ${text}`);
      told.set(claim.metadata.uid, text);
    }
  };
  const { ending, actions, findings, waitsFor } = await runUntilDone(
    growClaims(set, sizes, tell),
    object,
    { ...target, mustStop: () => job.ending() !== undefined },
    { stopsAtFinding: true },
  );
  report.actions.push(...actions);
  report.findings.push(...findings);
  if (ending === 'done') return;
  const why =
    ending === 'blocked'
      ? 'Not every claim has grown'
      : `${job.ending() ?? 'Stopped'} while waiting for ${waitsFor ?? 'the claims to grow'}`;
  throw new Failure(
    `${why}. The set has its new template, and the driver keeps trying. Run the command again to wait for it.`,
  );
}
