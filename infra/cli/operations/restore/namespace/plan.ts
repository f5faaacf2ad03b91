import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import { kindIdOf } from '../../../../../functions/shared/kubernetes/served.ts';
import { groupBy } from '../../../../../functions/shared/kubernetes/group-by.ts';
import { describe, is } from '../../../../../functions/shared/kubernetes/objects.ts';
import type { Situation } from '../../../../../functions/shared/storage/blockers.ts';
import { RestoreError, type Restorable } from '../choose.ts';
import { remarkOnSafeguards } from '../safeguards.ts';
import { heldBack, planDisks, type DiskPlan } from './disks.ts';
import { claimNamed, keyOfObject } from './kinds.ts';
import { formerIn, isFresh, type Choices } from './gone.ts';
import { chooseObjects, haveSameValue, isPassword, type Chosen } from './objects.ts';
import { manifestOf } from './manifest.ts';
import { isNamed, isSelected } from './only.ts';
import {
  precautionFor,
  precautionWords,
  withClaimsDisowned,
  type Precaution,
} from './precautions.ts';
import type { Source } from './source.ts';
import { isUnfinished } from './write.ts';

export interface Plan extends Chosen {
  source: Source;
  choices: Choices;
  /** The objects to make, but for the claims that get their disks back. */
  create: Saved[];
  disks: DiskPlan;
  /** By UID: for the Namespace, the objects to make, and the claims that get their disks or owners back. */
  precautions: Map<string, Precaution>;
  /** Why the namespace will not be whole. */
  problems: string[];
}

export function isDefaultAccount(object: Saved): boolean {
  return is('ServiceAccount', object) && object.metadata.name === 'default';
}

export function heldBackWords(object: Saved, claim: string): string {
  return `${describe(object)} is left out, for it could start a pod without the data of ${claim}.`;
}

function gapsIn(source: Source, choices: Choices): string[] {
  const former = formerIn(source, choices);
  const copies = [source.own, former];
  const [unread = [], omitted = []] = (['unread', 'omitted'] as const).map((field) => [
    ...new Set(copies.flatMap((copy) => copy?.summary[field] ?? [])),
  ]);
  const gaps = [
    former?.summary.fingerprint === undefined &&
      !!former &&
      'The deleted namespace was not being copied, so its copy has only what had been deleted in it before.',
    unread.length > 0 &&
      `These kinds could not be listed, so some of their objects may be missing: ${unread.join(', ')}.`,
    omitted.length > 0 &&
      `The copy had no room for every object of these kinds: ${omitted.join(', ')}.`,
  ];
  return gaps.filter((gap) => gap !== false);
}

function otherTenantWords({ name }: Source): string {
  return `A namespace ${name} was deleted, and the one that has the name now was made by someone else. It may be another tenant's. To restore the deleted one into it, passwords included, pass --into-existing.`;
}

function otherNamespaces({ name, others, own }: Source, choices: Choices): string[] {
  return (own && !choices.intoExisting ? [] : others).map(
    ({ uid, createdAt }) =>
      `Another namespace ${name}, made at ${createdAt}, was deleted too. To restore that one: --uid ${uid}`,
  );
}

/** A kept disk or a pause holds objects in the copy that may have been deleted on purpose. */
function longGone(
  { own }: Source,
  { only }: Choices,
  { wanted, live, changed }: Chosen,
  now: Date,
): string[] {
  const since = now.getTime() - (own?.summary.undoWindow ?? Infinity);
  const absent = wanted.filter(({ object }) => !live.has(keyOfObject(object)));
  return [...absent, ...changed.map(({ old }) => old)].flatMap(({ object, deletedAt = '' }) =>
    Date.parse(deletedAt) < since && !isNamed(only, object)
      ? `The copy's ${describe(object)} has been gone since ${deletedAt}. If that was meant, name what you need with --only.`
      : [],
  );
}

/** A disk keeps its passwords in the copy only until it is back. */
function secretsLeft({ only }: Choices, { all, live }: Chosen, { volumes }: DiskPlan): string[] {
  const isLacking = (one: Saved): boolean => {
    const existing = live.get(keyOfObject(one));
    return !existing || !haveSameValue(one, existing);
  };
  const names = all
    .map(({ object }) => object)
    .filter((one) => isPassword(one) && !isSelected(only, one) && isLacking(one))
    .map(({ metadata }) => metadata.name);
  return names.length > 0 && volumes.length > 0
    ? [
        `These Secrets are not restored, and may leave the copy seven days after the disks are back: ${[...new Set(names)].join(', ')}.`,
      ]
    : [];
}

/** Nothing that is asked for may match nothing. */
function checkChoices({ source, choices, all, disks }: Plan): void {
  const uids = [source.former?.summary.uid, ...all.map(({ object }) => object.metadata.uid)];
  const uid = choices.uids.find((one) => !uids.includes(one));
  if (uid) throw new RestoreError(`Nothing that was deleted of ${source.name} has the UID ${uid}.`);
  const claims = disks.volumes.map(([name]) => claimNamed(name));
  const objects = [...all.map(({ object }) => object), ...claims];
  const unmatched = choices.only.find(({ matches }) => !objects.some(matches));
  if (unmatched)
    throw new RestoreError(
      `Nothing that is known to be deleted in ${source.name} matches --only ${unmatched.text}.`,
    );
}

export function hasWork({ source, create, disks, changed, choices }: Plan): boolean {
  return (
    !source.own || create.length + disks.volumes.length + (choices.replace ? changed.length : 0) > 0
  );
}

function tooLate({ name, notes }: Source, { candidates }: Restorable): RestoreError {
  const disks =
    candidates.length > 0
      ? ` Its disks are still there: "kubetender restore --all -n ${name}" brings their PVCs back.`
      : '';
  return new RestoreError(
    [
      `It is too late for the objects of ${name}, or there never was such a namespace: it has no copy, and is not in the API server's history, which goes back about five minutes.${disks}`,
      ...notes,
    ].join('\n'),
  );
}

function claimsToFinish({ wanted, live }: Chosen, { volumes }: DiskPlan): Saved[] {
  const onDisks = new Set(volumes.map(([name]) => name));
  return wanted.flatMap(({ object }) => {
    const present = live.get(keyOfObject(object));
    const isDue = onDisks.has(object.metadata.name) || (!!present && isUnfinished(present));
    return is('PersistentVolumeClaim', object) && isDue ? [object] : [];
  });
}

/** A password goes with its disk. So `--replace` swaps none while a disk stays, unless that Secret is asked for without it. */
function whyNotSwapped(secret: Saved, { choices, disks }: Plan): string | undefined {
  const { only } = choices;
  const isAskedFor = isNamed(only, secret);
  const staying = disks.staying.find(
    ({ name }) => !isAskedFor || isSelected(only, claimNamed(name)),
  );
  if (!staying) return undefined;
  const { name, swap } = staying;
  const how = swap ? ` Swap that in with "${swap}", and run this again.` : '';
  return `${describe(secret)} keeps its value while ${name} is not on the disk that it had.${how} To swap the Secret all the same, pass --only secret/${secret.metadata.name}.`;
}

function withoutUnmatchedSwaps(plan: Plan, isPaused: boolean): Plan {
  if (!plan.choices.replace) return plan;
  const whyNot = plan.changed.map(({ live }) =>
    isPaused
      ? `${describe(live)} keeps its value, for a pause stops --replace.`
      : whyNotSwapped(live, plan),
  );
  const changed = plan.changed.filter((_, index) => !whyNot[index]);
  return { ...plan, changed, problems: [...plan.problems, ...whyNot.flatMap((why) => why ?? [])] };
}

export function planRestore(
  source: Source,
  restorable: Restorable,
  choices: Choices,
  { config, now, isPaused }: Situation & { isPaused: boolean },
  refused = new Map<string, string>(),
): Plan {
  const { own, former, served } = source;
  if (!own && !former) throw tooLate(source, restorable);
  const chosen = chooseObjects(source, choices);
  const disks = planDisks(restorable, source, choices, chosen, refused);
  const onDisks = new Set([...disks.volumes.map(([name]) => name), ...disks.missing.keys()]);
  const absent = chosen.wanted
    .map(({ object }) => object)
    .filter(
      (object) =>
        !chosen.live.has(keyOfObject(object)) || (isDefaultAccount(object) && isFresh(source)),
    )
    .filter(
      (object) =>
        !is('PersistentVolumeClaim', object) ||
        !(object.spec?.volumeName ?? onDisks.has(object.metadata.name)),
    );
  const held = heldBack(absent, [...disks.missing.keys()], chosen.all, choices.only.length > 0);
  const unserved = new Set(absent.filter((object) => !served.byId.has(kindIdOf(object))));
  const create = absent.filter((object) => !held.has(object) && !unserved.has(object));
  const byKey = groupBy(chosen.all, ({ object }) => keyOfObject(object));
  const due = [
    ...(former && !own ? [former.namespace] : []),
    ...create,
    ...claimsToFinish(chosen, disks),
  ];
  const present = new Set([...chosen.live.keys(), ...create.map(keyOfObject)]);
  const each = due.map((object) => {
    const namesakes = byKey.get(keyOfObject(object)) ?? [];
    const evidence = { source, restorable, config, present, namesakes };
    return precautionFor(object, manifestOf(object, source.name, now), evidence);
  });
  const precautions = withClaimsDisowned(each);
  const plan: Plan = {
    ...{ ...chosen, source, choices, disks, create },
    precautions: new Map(precautions.map((one) => [one.object.metadata.uid, one])),
    notes: [
      ...source.notes,
      ...[remarkOnSafeguards(restorable, config) ?? []].flat(),
      ...otherNamespaces(source, choices),
      ...longGone(source, choices, chosen, now),
      ...secretsLeft(choices, chosen, disks),
      ...chosen.notes,
      ...disks.notes,
      ...precautions.flatMap(precautionWords),
    ],
    problems: [
      ...gapsIn(source, choices),
      ...disks.problems,
      ...disks.missing.values(),
      ...[...held].map(([object, claim]) => heldBackWords(object, claim)),
      ...[...unserved].map(
        (object) =>
          `${describe(object)} is left out: the cluster no longer serves ${kindIdOf(object)}. Install its CRD, and run this again.`,
      ),
    ],
  };
  if (former && !formerIn(source, choices)) {
    if (!hasWork(plan)) throw new RestoreError(otherTenantWords(source));
    plan.notes.push(otherTenantWords(source));
  }
  checkChoices(plan);
  return withoutUnmatchedSwaps(plan, isPaused);
}
