import type { StatefulSet } from '../../kubernetes/objects.ts';
import { replicasOf } from '../../workloads/workload.ts';

/** A claim's place in a set. */
export interface Membership {
  set: StatefulSet;
  template: string;
  ordinal: number;
}

export interface RetentionPolicy {
  whenDeleted: 'Retain' | 'Delete';
  whenScaled: 'Retain' | 'Delete';
}

export function retentionOf(set: StatefulSet): RetentionPolicy {
  const { whenDeleted, whenScaled } = set.spec?.persistentVolumeClaimRetentionPolicy ?? {};
  return {
    whenDeleted: whenDeleted === 'Delete' ? 'Delete' : 'Retain',
    whenScaled: whenScaled === 'Delete' ? 'Delete' : 'Retain',
  };
}

export function isInRange({ set, ordinal }: Membership, replicas = replicasOf(set)): boolean {
  const start = firstOrdinalOf(set);
  return start <= ordinal && ordinal < start + replicas;
}

/** Whether the claim goes with its pod, if that still exists. */
export function isScaledAway(membership: Membership | undefined): boolean {
  return (
    membership !== undefined &&
    !isInRange(membership) &&
    retentionOf(membership.set).whenScaled === 'Delete'
  );
}

export function podNameOf({ set, ordinal }: Membership): string {
  return `${set.metadata.name}-${ordinal}`;
}

/** The controller writes ordinals without leading zeros, so `data-db-01` is not one of its claims. */
const ordinalSuffix = /-(?:0|[1-9]\d{0,9})$/;

/** The names that a set would need to have for a claim of this name to be one of its own. */
export function setNamesFor(claimName: string): string[] {
  if (!ordinalSuffix.test(claimName)) return [];
  const words = claimName.split('-').slice(1, -1);
  return words.map((_, index) => words.slice(index).join('-')).filter((name) => /^\w/.test(name));
}

export function templatesOf(set: StatefulSet): string[] {
  const names = (set.spec?.volumeClaimTemplates ?? []).flatMap(
    ({ metadata }) => metadata?.name ?? [],
  );
  return [...new Set(names)];
}

export function claimNameOf({ set, template, ordinal }: Membership): string {
  return `${template}-${set.metadata.name}-${ordinal}`;
}

export function firstOrdinalOf(set: StatefulSet): number {
  return set.spec?.ordinals?.start ?? 0;
}

/**
 * Finds the sets that would use a claim of a given name: `<template>-<set>-<ordinal>`, whoever made
 * it. There can be several: template `data` of `a-b` and template `data-a` of `b` share theirs.
 */
export function membershipsAmong(sets: StatefulSet[]): (claimName: string) => Membership[] {
  const byStem = new Map<string, Omit<Membership, 'ordinal'>[]>();
  for (const set of sets) {
    for (const template of templatesOf(set)) {
      const stem = `${template}-${set.metadata.name}`;
      byStem.set(stem, [...(byStem.get(stem) ?? []), { set, template }]);
    }
  }
  return (claimName) => {
    const dash = claimName.lastIndexOf('-');
    if (!ordinalSuffix.test(claimName)) return [];
    return (byStem.get(claimName.slice(0, dash)) ?? []).map(({ set, template }) => ({
      set,
      template,
      ordinal: Number(claimName.slice(dash + 1)),
    }));
  };
}
