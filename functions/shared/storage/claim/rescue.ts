import type { Config } from '../../../../events/config/config.ts';
import { describe, isTerminating, type Claim, type Volume } from '../../kubernetes/objects.ts';
import { ownVolumeOf, type ClaimFacts } from '../facts.ts';
import { coverageOf, isCovered } from '../hold/list.ts';
import { listOf, outlastsClaim } from '../hold/read.ts';
import { handleOf, policyOf } from '../volume/record.ts';
import { isTemporary } from './owners.ts';
import { askedOf, isOfUnprotectedClass } from './terms.ts';

// The only advice on how to save the disk of a claim that has been deleted, and is still there.

export interface Rescue {
  words: string;
  fix?: string[];
  /** With `replace`, a restore can give the claim back now. With `wait`, once it has gone. */
  next?: 'replace' | 'wait';
}

export function restoreCommand({ metadata: { name, namespace = '' } }: Claim): string[] {
  return ['kubetender', 'restore', name, '-n', namespace, '--replace'];
}

function retaining(name: string): string[] {
  const patch = '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}';
  return ['kubectl', 'patch', `pv/${name}`, '-p', patch];
}

/** Whether `protect` might leave its volume out. */
function mayBeExempt(facts: ClaimFacts, volume: Volume, config: Config): boolean {
  const { claim, cluster } = facts;
  const list = listOf(cluster.hold);
  const { terms, words } = askedOf(facts, config);
  const isLeftOut = coverageOf(list, claim.metadata.namespace ?? '') && !isCovered(volume, list);
  const hasOptedOut = words['protect-claims'] && !terms.protectedBy;
  return !!isLeftOut || !!hasOptedOut || isTemporary(claim) || isOfUnprotectedClass(claim, config);
}

/** Under Retain a deleted volume vanishes with its claim. Only the hold keeps it for a restore. */
function ofDeletedVolume(facts: ClaimFacts, volume: Volume, config: Config): Rescue {
  const deleted = `${describe(volume)} has been deleted too`;
  const byHand = `Only a PersistentVolume that you write for ${handleOf(volume) ?? 'it'} then brings it back.`;
  if (policyOf(volume) === 'Retain') return { words: `${deleted}. Its disk stays. ${byHand}` };
  if (outlastsClaim(volume, facts.cluster.hold))
    return { words: `${deleted}, and is held.`, next: 'wait' };
  const goes = `${deleted}. The disk goes with the claim, unless`;
  if (mayBeExempt(facts, volume, config))
    return {
      words: `${goes} that is set to Retain first. ${byHand}`,
      fix: retaining(volume.metadata.name),
    };
  const fix = ['kubetender', 'protect', facts.claim.metadata.namespace ?? '', '--claims-only'];
  return { words: `${goes} you run "${fix.join(' ')}" first.`, fix, next: 'wait' };
}

export function rescueOf(facts: ClaimFacts, config: Config): Rescue {
  const volume = ownVolumeOf(facts);
  if (volume && isTerminating(volume)) return ofDeletedVolume(facts, volume, config);
  if (volume && outlastsClaim(volume, facts.cluster.hold))
    return { words: 'The disk is safe.', next: 'replace' };
  const name = facts.claim.spec?.volumeName ?? '';
  const words = `The disk goes with the claim, unless PersistentVolume ${name} is set to Retain first.`;
  return { words, fix: retaining(name), next: 'replace' };
}

/** With what to do afterwards. */
export function rescueWords({ claim }: ClaimFacts, { words, fix, next }: Rescue): string {
  if (next === 'wait') return `${words} Restore the claim once it has gone.`;
  const command = `"${restoreCommand(claim).join(' ')}" gives the claim back, and restarts the pod.`;
  return next ? `${words} ${fix ? 'After that, ' : ''}${command}` : words;
}
