// A cluster's record in Parameter Store, where a read may not yet show the last write.
import { setTimeout as sleep } from 'node:timers/promises';
import { second } from '../../events/duration.ts';
import {
  deleteParameter,
  parseEnrolment,
  readParameter,
  writeParameter,
  type Enrolment,
} from '../shared/aws/clients/enrolments.ts';

export interface ClusterRecord {
  /** Undefined if the cluster has none. */
  current(): Enrolment | undefined;
  /** Writes only a change. */
  update(change: Partial<Enrolment>): Promise<void>;
  remove(): Promise<void>;
}

function parse(name: string, text: string | undefined): Enrolment | undefined {
  const enrolment = text === undefined ? undefined : parseEnrolment(text);
  if (enrolment || text === undefined) return enrolment;
  throw new Error(`The record of ${name} in Parameter Store is damaged, or of a later release`);
}

export async function readRecord(name: string): Promise<Enrolment | undefined> {
  return parse(name, await readParameter('clusters', name));
}

/**
 * Runs `work` for the holder of the cluster's lock. The record is read once, and from then on is what
 * was written. This returns only when a read shows that, so that the next holder starts from it.
 */
export async function withRecord<Result>(
  name: string,
  work: (record: ClusterRecord) => Promise<Result>,
): Promise<Result> {
  const first = await readParameter('clusters', name);
  let text = first;
  const current = (): Enrolment | undefined => parse(name, text);
  try {
    return await work({
      current,
      async update(change) {
        const next = JSON.stringify({ version: 1, ...current(), ...change });
        if (next === JSON.stringify(current())) return;
        await writeParameter('clusters', name, next, true);
        text = next;
      },
      async remove() {
        await deleteParameter('clusters', name);
        text = undefined;
      },
    });
  } finally {
    for (let tries = 0; text !== first && tries < 20; tries++) {
      if ((await readParameter('clusters', name)) === text) break;
      await sleep(second / 2);
    }
  }
}
