// What enrolling a cluster takes, and what undoes it. Each step may be repeated, and may be the last.
import type { Cluster as Described } from '@aws-sdk/client-eks';
import { second } from '../../events/duration.ts';
import { accessTo, eksConnection, type EksAccess } from '../shared/aws/clients/eks.ts';
import { ignoring } from '../shared/aws/clients/options.ts';
import { installedConfig } from '../shared/aws/environment.ts';
import { isInstalled } from '../shared/aws/membership.ts';
import { installerUser } from '../shared/aws/names.ts';
import { createCluster, type Cluster } from '../shared/kubernetes/cluster.ts';
import {
  asClusterAdmin,
  createEntry,
  deleteEntry,
  isAdmin,
  isTurnedAway,
  onceKnown,
  principalsIn,
  roleArnOf,
  roleNames,
} from './access-entries.ts';
import { applyManifests, isApplied } from './apply.ts';
import { beginHold, leaveHold } from './hold.ts';
import { accessModeLack, auditLogLack, endpointLack, versionLack, type Lack } from './readiness.ts';
import { manifestsFor, settings } from './settings.ts';
import { readSubscription, subscribe, unsubscribe } from './subscription.ts';

export interface Step {
  /** What it makes or mends. */
  part: string;
  run(signal: AbortSignal): Promise<Lack | undefined> | Promise<void>;
}

export interface Plan {
  steps: Step[];
  lacks: Lack[];
  /** A lack keeps the installer out altogether. */
  isBarred?: true;
}

export interface Reading {
  signal: AbortSignal;
  readSecret: (name: string) => Promise<string>;
}

/** IAM may not yet know a role that the stack has just made, and EKS then calls it invalid. */
const unknownRole = 'InvalidParameterException';

function reach(name: string, access: EksAccess, signal: AbortSignal): Cluster {
  return createCluster(eksConnection(name, access), { signal, timeout: 15 * second });
}

async function manifestSteps(name: string, access: EksAccess, reading: Reading): Promise<Step[]> {
  const installation = installedConfig().name;
  const manifests = await manifestsFor(name, reading.readSecret);
  const admin = await isAdmin(name);
  const isInOrder =
    admin === false &&
    (await isApplied(reach(name, access, reading.signal), installation, manifests).catch(
      (error: unknown) => {
        if (!isTurnedAway(error)) throw error;
      },
    ));
  if (isInOrder) return [];
  async function run(signal: AbortSignal): Promise<void> {
    const { roleArn } = settings();
    await onceKnown(signal, () => createEntry(name, roleArn, installerUser), unknownRole);
    const cluster = reach(name, access, signal);
    await asClusterAdmin(name, signal, async () => {
      await applyManifests(cluster, installation, manifests);
      await beginHold(name, cluster);
    });
  }
  return [{ part: 'manifests', run }];
}

/** A dropped chore's role is deleted with it, but EKS keeps the role's entry. */
function entrySteps(name: string, principals: string[], recordedRoles: string[]): Step[] {
  const { roleArns } = settings();
  const missing = Object.entries(roleArns).filter(([, role]) => !principals.includes(role));
  const dropped = recordedRoles
    .map(roleArnOf)
    .filter((role) => principals.includes(role) && !Object.values(roleArns).includes(role));
  return [
    ...missing.map(([user, role]): Step => ({
      part: 'access entries',
      run: (signal) => onceKnown(signal, () => createEntry(name, role, user), unknownRole),
    })),
    ...dropped.map((role): Step => ({
      part: 'access entries',
      run: () => deleteEntry(name, role),
    })),
  ];
}

/** Sweeps serve a cluster without an audit log too, only later. So no lack here bars the rest. */
async function planSubscription(
  name: string,
  described: Described,
  { signal }: Reading,
): Promise<Plan> {
  if (!installedConfig().aws.audit) return { steps: [], lacks: [] };
  const found = auditLogLack(described) ?? (await onceKnown(signal, () => readSubscription(name)));
  if (typeof found === 'object') return { steps: [], lacks: [found] };
  const run: Step['run'] = (limit) =>
    onceKnown(limit, () => subscribe(name), 'InvalidParameterException');
  return { steps: found ? [] : [{ part: 'log subscription', run }], lacks: [] };
}

/**
 * Only reads. The manifests come first: they are refused if another installation has the cluster,
 * and ours must not then get entries for the users that its RBAC names.
 */
export async function planEnrolment(
  name: string,
  described: Described,
  recordedRoles: string[],
  reading: Reading,
): Promise<Plan> {
  const { roleArn, isInVpc } = settings();
  const barriers = [
    versionLack(described),
    accessModeLack(described),
    isInVpc ? undefined : endpointLack(described),
  ].filter((lack) => lack !== undefined);
  const subscription = await planSubscription(name, described, reading);
  const lacks = [...barriers, ...subscription.lacks];
  if (barriers.length > 0) return { steps: [], lacks, isBarred: true };

  const principals = await principalsIn(name);
  const steps: Step[] = [];
  if (isInstalled(installedConfig(), name)) {
    steps.push(...(await manifestSteps(name, accessTo(described), reading)));
  } else if (principals.includes(roleArn)) {
    steps.push({ part: 'access entries', run: () => deleteEntry(name, roleArn) });
  }
  steps.push(...entrySteps(name, principals, recordedRoles), ...subscription.steps);
  return { steps, lacks };
}

/** Cuts the functions off. It needs no answer from the cluster. */
export async function disconnect(name: string, recordedRoles: string[]): Promise<void> {
  if (installedConfig().aws.audit) await unsubscribe(name);
  for (const role of roleNames()) await deleteEntry(name, roleArnOf(role));
  // IAM knows a dropped chore's entry only by its user name, so it refuses for one that is gone.
  for (const role of recordedRoles.filter((one) => !roleNames().includes(one)))
    await deleteEntry(name, roleArnOf(role)).catch(ignoring('AccessDeniedException'));
}

/** Deletes what carries the installation's label, and then the hold. Says whether that stays. */
export async function removeManifests(
  name: string,
  access: EksAccess,
  { signal, keepsHold }: { signal: AbortSignal; keepsHold: boolean },
): Promise<boolean> {
  if ((await isAdmin(name)) === undefined) return false;
  const cluster = reach(name, access, signal);
  return asClusterAdmin(name, signal, async () => {
    await applyManifests(cluster, installedConfig().name, []);
    return leaveHold(name, cluster, keepsHold);
  });
}
