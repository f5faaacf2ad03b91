import pMap from 'p-map';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ActionTaken, FindingRaised, ObjectRef } from '../../../events/bus.ts';
import { second } from '../../../events/duration.ts';
import { settingPrefix } from '../../../events/names.ts';
import type { SettingKey } from '../../../events/settings.ts';
import { settingsWithoutEffect } from '../../../functions/shared/chores/check-settings.ts';
import {
  actionsFor,
  nothingDue,
  type Finding,
  type Task,
} from '../../../functions/shared/chores/chore.ts';
import type { Cluster } from '../../../functions/shared/kubernetes/cluster.ts';
import { ignoreForbidden } from '../../../functions/shared/kubernetes/errors.ts';
import { groupBy } from '../../../functions/shared/kubernetes/group-by.ts';
import {
  isKnown,
  unlessForbidden,
  type Known,
} from '../../../functions/shared/kubernetes/known.ts';
import {
  claimNamespaceOf,
  describe,
  isTerminating,
  namespaceRef,
  refOf,
  type KubeObject,
} from '../../../functions/shared/kubernetes/objects.ts';
import type { Reader } from '../../../functions/shared/kubernetes/reader.ts';
import { snapshotOf } from '../../../functions/shared/kubernetes/snapshot.ts';
import { edit, setMetadata } from '../../../functions/shared/kubernetes/writes.ts';
import { findingEntry } from '../../../functions/shared/runtime/outcomes.ts';
import type { Target } from '../../../functions/shared/runtime/platform.ts';
import type { SessionOptions } from '../../../functions/shared/runtime/session.ts';
import { runUntilDone } from './until-done.ts';
import type { Situation } from '../../../functions/shared/storage/blockers.ts';
import { termsOf } from '../../../functions/shared/storage/claim/terms.ts';
import { protectiveIn } from '../../../functions/shared/storage/danger.ts';
import type { ClaimFacts } from '../../../functions/shared/storage/facts.ts';
import { coverageOf, type HoldList } from '../../../functions/shared/storage/hold/list.ts';
import { termsOfNamespace } from '../../../functions/shared/storage/hold/plan.ts';
import { holdName, type Binding } from '../../../functions/shared/storage/hold/policy.ts';
import { proveNamespace, proveVolume } from '../../../functions/shared/storage/hold/proof.ts';
import { isInForce, listOf, readHold } from '../../../functions/shared/storage/hold/read.ts';
import { bindingWrite, protectionMissing } from '../../../functions/shared/storage/hold/steps.ts';
import {
  decideProtection,
  protection,
  type ProtectionView,
} from '../../../functions/shared/storage/protection.ts';
import { readDisks, type Disks } from '../../../functions/shared/storage/read.ts';
import type { Report } from '../report.ts';
import { readerOf } from '../scan/inventory.ts';

// Opting in, and the proof that it has taken effect.

/** A new or changed policy is in force after about a second. */
const patience = 20 * second;

async function isProvedInTime(prove: () => Promise<boolean>, timeout: number): Promise<boolean> {
  const deadline = Date.now() + timeout;
  while (!(await prove())) {
    if (Date.now() >= deadline) return false;
    await sleep(200);
  }
  return true;
}

const notEnforced = 'the API server does not enforce the policy kubetender-hold for it';

/** Undefined if it is proved. One that may not be asked is not. */
async function lackOfProof(
  object: ObjectRef,
  prove: () => Promise<boolean>,
  timeout: number,
): Promise<Finding | undefined> {
  const isProved = await unlessForbidden(isProvedInTime(prove, timeout));
  if (isProved === true) return undefined;
  return protectionMissing(
    object,
    isKnown(isProved) ? notEnforced : `the hold cannot be proved: ${isProved.why}`,
  );
}

async function proveByName(cluster: Cluster, name: string): Promise<boolean> {
  const volume = await cluster.get('PersistentVolume', '', name);
  return !volume || proveVolume(cluster, volume);
}

function optedIn({ claims }: Disks, context: Situation): ClaimFacts[] {
  return [...claims.values()].filter(
    (facts) => facts.claim.spec?.volumeName && termsOf(facts, context).protectedBy,
  );
}

export interface Check {
  namespace: string;
  /** The claims whose protection is proved. */
  proved: string[];
  findings: Finding[];
}

/** Proves the hold of a namespace that has opted in, and of each claim that has. It writes nothing. */
export async function checkNamespace(
  { cluster, config }: Target,
  name: string,
  reader: Reader = cluster,
  timeout = 0,
): Promise<Check> {
  const context = { config, now: cluster.now() };
  const view = await readDisks(reader, { namespace: name, claims: 'all' }, context, {
    hold: true,
    pause: true,
    volume: () => true,
  });
  const { hold } = view.cluster;
  const claims = optedIn(view, context);
  const isListed = termsOfNamespace(name, view.namespace, view.cluster, context) !== undefined;
  const invalid = [view.namespace ?? [], ...[...view.claims.values()].map(({ claim }) => claim)]
    .flat()
    .flatMap((one) => settingsWithoutEffect(one));
  if (!isListed && claims.length === 0) return { namespace: name, proved: [], findings: invalid };
  const findings = [...invalid];
  if (!isInForce(hold))
    findings.push(
      protectionMissing(
        namespaceRef(name),
        isKnown(hold)
          ? 'the policy kubetender-hold or its binding is missing, or has been changed'
          : hold.why,
      ),
    );
  else if (isListed)
    findings.push(
      ...[
        (await lackOfProof(namespaceRef(name), () => proveNamespace(cluster, name), timeout)) ?? [],
      ].flat(),
    );

  const wait = findings.length > invalid.length ? 0 : timeout;
  const lacks = await pMap(
    claims,
    async ({ claim, volume }) => {
      const prove = async (): Promise<boolean> =>
        (isKnown(volume) && !!volume && (await proveVolume(cluster, volume))) ||
        proveByName(cluster, claim.spec?.volumeName ?? '');
      return lackOfProof(refOf(claim), prove, wait);
    },
    { concurrency: 8 },
  );
  const proved = claims.flatMap(({ claim }, index) => (lacks[index] ? [] : claim.metadata.name));
  return {
    namespace: name,
    proved,
    findings: [...findings, ...lacks.filter((lack) => lack !== undefined)],
  };
}

/** The same for every namespace, from one list of volumes. */
export async function checkCluster(target: Target): Promise<Check[]> {
  const { cluster } = target;
  const volumes = await cluster.list('PersistentVolume', { lean: true });
  const [byName, byNamespace] = [
    groupBy(volumes, ({ metadata }) => metadata.name),
    groupBy(volumes, claimNamespaceOf),
  ];
  const shared = snapshotOf(cluster, new Date(), true);
  const names = (await cluster.listMetadata('Namespace', { lean: true })).map(
    ({ metadata }) => metadata.name,
  );
  const reader = readerOf({
    get: (kind, namespace, name) =>
      kind === 'PersistentVolume'
        ? Promise.resolve(byName.get(name)?.[0])
        : shared.get(kind, namespace, name),
    list: (kind, query) =>
      kind === 'PersistentVolume'
        ? Promise.resolve(byNamespace.get(query.claimNamespace) ?? [])
        : cluster.list(kind, query),
    listCustom: (resource, namespace) => cluster.listCustom(resource, namespace),
  });
  return pMap(names, (name) => checkNamespace(target, name, reader), { concurrency: 4 });
}

/** Sets the annotations, and makes a binding that outlasts any installation's. */
function optIn(
  keys: SettingKey[],
): Task<{ namespace?: KubeObject; binding: Known<Binding | undefined> }> {
  return {
    name: 'protect-claims',
    read: async ({ name }, reader) => ({
      namespace: await reader.get('Namespace', '', name),
      binding: await unlessForbidden(reader.get('ValidatingAdmissionPolicyBinding', '', holdName)),
    }),
    decide({ namespace, binding }) {
      if (!namespace) return nothingDue;
      const write = edit(namespace, (draft) => {
        for (const key of keys) setMetadata(draft, 'annotations', settingPrefix + key, 'enabled');
      });
      const message = `${describe(namespace)} has opted in to ${keys.join(' and ')}.`;
      const made = {
        reason: 'HoldUpdated',
        message: `ValidatingAdmissionPolicyBinding ${holdName} is made.`,
        whenRefused: () => undefined,
      } as const;
      return {
        actions: [
          ...actionsFor(write, { reason: 'NamespaceProtected', message }),
          ...actionsFor(isKnown(binding) ? bindingWrite(binding) : undefined, made),
        ],
        findings: [],
      };
    },
  };
}

/** Opts a namespace in, protects its disks, and returns once that is proved or cannot be. */
export async function protectNamespace(
  options: SessionOptions,
  name: string,
  keys: SettingKey[],
): Promise<Report & { proved: string[] }> {
  const key = namespaceRef(name);
  const opting = await runUntilDone(optIn(keys), key, options);
  if (opting.ending !== 'done' || options.config.dryRun) return { ...opting, proved: [] };
  const { actions, findings } = await runUntilDone(protection, key, options, { timeout: patience });
  const isMissing = findings.some(({ reason }) => reason === 'ProtectionMissing');
  const check = isMissing
    ? { proved: [], findings: [] }
    : await checkNamespace(options, name, options.cluster, patience);
  const more = check.findings.filter(
    ({ message }) => !findings.some((one) => one.message === message),
  );
  return {
    actions: [...opting.actions, ...actions],
    findings: [...findings, ...more.map((one) => findingEntry(options, 'protect-claims', one))],
    proved: check.proved,
  };
}

/**
 * After a sweep: waits until the API server enforces the list as it is now, and says so if it does not.
 * The policy changes as a whole, so one of the namespaces that `before` lacked proves them all.
 */
export async function proveSweep(
  target: Target,
  before: HoldList,
  actions: ActionTaken[],
  only?: string,
): Promise<FindingRaised[]> {
  const { cluster } = target;
  const hold = await readHold(cluster);
  if (!isInForce(hold)) return [];
  const listed = only
    ? [only].filter((name) => coverageOf(listOf(hold), name))
    : [...listOf(hold).namespaces.keys()];
  const namespace = listed.find((name) => !coverageOf(before, name)) ?? listed[0];
  const volume = actions.find(({ reason }) => reason === 'VolumeProtected')?.object;
  const proofs: [ObjectRef, () => Promise<boolean>][] = [];
  if (namespace) proofs.push([namespaceRef(namespace), () => proveNamespace(cluster, namespace)]);
  if (volume) proofs.push([volume, () => proveByName(cluster, volume.name)]);
  for (const [object, prove] of proofs) {
    // A pod that sweeps may not make volumes, not even in a dry run.
    if ((await unlessForbidden(isProvedInTime(prove, patience))) === false)
      return [findingEntry(target, 'protect-claims', protectionMissing(object, notEnforced))];
  }
  return [];
}

/** Ends the holds that a command has just caused, which nothing may be running to do. */
export async function quarantineWhatGoes(
  options: SessionOptions,
  namespace: string,
): Promise<ActionTaken[]> {
  const task: Task<ProtectionView> = {
    ...protection,
    decide(view, context) {
      const isGoing = [...view.claims.values()].some(
        (facts) => facts.takenWith ?? isTerminating(facts.claim),
      );
      return {
        actions: protectiveIn(decideProtection(view, context)),
        findings: [],
        againAt: isGoing ? context.now : undefined,
      };
    },
  };
  const ending = await runUntilDone(task, namespaceRef(namespace), options, {
    timeout: patience,
  }).catch(ignoreForbidden);
  return ending?.actions ?? [];
}
