// What enrolling a cluster takes, and what undoes it. Each step may be repeated, and may be the last.
import type { Cluster as Described } from '@aws-sdk/client-eks';
import { second } from '../../events/duration.ts';
import { accessTo, eksConnection, type EksAccess } from '../shared/aws/clients/eks.ts';
import { installedConfig } from '../shared/aws/environment.ts';
import { isInstalled } from '../shared/aws/membership.ts';
import { installerUser } from '../shared/aws/names.ts';
import { createCluster, type Cluster } from '../shared/kubernetes/cluster.ts';
import { endHolds } from '../shared/runtime/end-holds.ts';
import {
  asClusterAdmin,
  createEntry,
  deleteEntry,
  isAdmin,
  isTurnedAway,
  onceKnown,
  principalsIn,
} from './access-entries.ts';
import { applyManifests, installedObjects, isApplied } from './apply.ts';
import { accessModeLack, auditLogLack, endpointLack, versionLack, type Lack } from './readiness.ts';
import { manifestsFor, settings } from './settings.ts';
import { isSubscribed, subscribe, unsubscribe } from './subscription.ts';

export interface Step {
  /** What it makes or mends. */
  part: string;
  run(signal: AbortSignal): Promise<Lack | undefined> | Promise<void>;
}

export interface Plan {
  steps: Step[];
  lacks: Lack[];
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
    await asClusterAdmin(name, signal, () => applyManifests(cluster, installation, manifests));
  }
  return [{ part: 'manifests', run }];
}

/**
 * Only reads. The manifests come first: they are refused if another installation has the cluster,
 * and ours must not then get entries for the users that its RBAC names.
 */
export async function planEnrolment(
  name: string,
  described: Described,
  reading: Reading,
): Promise<Plan> {
  const { roleArn, roleArns, isInVpc } = settings();
  const barriers = [
    versionLack(described),
    accessModeLack(described),
    isInVpc ? undefined : endpointLack(described),
  ].filter((lack) => lack !== undefined);
  const unheard = auditLogLack(described);
  const lacks = unheard ? [...barriers, unheard] : barriers;
  if (barriers.length > 0) return { steps: [], lacks };

  const principals = await principalsIn(name);
  const steps: Step[] = [];
  if (isInstalled(installedConfig(), name)) {
    steps.push(...(await manifestSteps(name, accessTo(described), reading)));
  } else if (principals.includes(roleArn)) {
    steps.push({ part: 'access entries', run: () => deleteEntry(name, roleArn) });
  }
  for (const [user, role] of Object.entries(roleArns)) {
    if (principals.includes(role)) continue;
    steps.push({
      part: 'access entries',
      run: (signal) => onceKnown(signal, () => createEntry(name, role, user), unknownRole),
    });
  }
  // Sweeps serve a cluster without an audit log too, only later.
  if (!unheard && !(await isSubscribed(name))) {
    steps.push({
      part: 'log subscription',
      run: (signal) => onceKnown(signal, () => subscribe(name), 'InvalidParameterException'),
    });
  }
  return { steps, lacks };
}

/** Cuts the functions off. It needs no answer from the cluster. */
export async function disconnect(name: string): Promise<void> {
  await unsubscribe(name);
  for (const role of Object.values(settings().roleArns)) await deleteEntry(name, role);
}

/** Deletes what carries the installation's label, and then the hold, which nobody would be left to end. */
export async function removeManifests(
  name: string,
  access: EksAccess,
  signal: AbortSignal,
): Promise<void> {
  if ((await isAdmin(name)) === undefined) return;
  const cluster = reach(name, access, signal);
  const config = installedConfig();
  await asClusterAdmin(name, signal, async () => {
    await applyManifests(cluster, config.name, []);
    const isAnothers = (await installedObjects(cluster)).length > 0;
    if (!isAnothers) await endHolds({ name, cluster, config });
  });
}
