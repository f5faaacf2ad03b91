// The installer's own entry stays while a cluster is enrolled, with the right only to read what was
// installed. IAM lets it be created only in a tagged or listed cluster, so it is also the one way
// back in to clear up after the tags are gone.
import {
  AssociateAccessPolicyCommand,
  CreateAccessEntryCommand,
  DeleteAccessEntryCommand,
  DisassociateAccessPolicyCommand,
  EKSClient,
  ListAssociatedAccessPoliciesCommand,
  paginateListAccessEntries,
} from '@aws-sdk/client-eks';
import pRetry from 'p-retry';
import { minute, second } from '../../events/duration.ts';
import { ignoring, isAwsError, patientOptions } from '../shared/aws/clients/options.ts';
import { ApiError } from '../shared/kubernetes/errors.ts';
import { settings } from './settings.ts';

export const eks = new EKSClient(patientOptions);

const notFound = 'ResourceNotFoundException';

export function isTurnedAway(error: unknown): boolean {
  return error instanceof ApiError && [401, 403].includes(error.status);
}

/** A new role, policy or access entry takes some seconds to work, and not everywhere at once. */
export function onceKnown<Result>(
  signal: AbortSignal,
  work: () => Promise<Result>,
  ...earlyErrors: string[]
): Promise<Result> {
  return pRetry(() => work(), {
    retries: Infinity,
    minTimeout: second / 4,
    maxTimeout: 4 * second,
    maxRetryTime: minute,
    signal,
    shouldRetry: ({ error }) =>
      isTurnedAway(error) || isAwsError(error, 'AccessDeniedException', ...earlyErrors),
  });
}

export async function principalsIn(clusterName: string): Promise<string[]> {
  const principals: string[] = [];
  for await (const page of paginateListAccessEntries({ client: eks }, { clusterName }))
    principals.push(...(page.accessEntries ?? []));
  return principals;
}

export async function createEntry(
  clusterName: string,
  principalArn: string,
  username: string,
): Promise<void> {
  await eks
    .send(new CreateAccessEntryCommand({ clusterName, principalArn, username }))
    .catch(ignoring('ResourceInUseException'));
}

export async function deleteEntry(clusterName: string, principalArn: string): Promise<void> {
  await eks
    .send(new DeleteAccessEntryCommand({ clusterName, principalArn }))
    // A cluster that takes no access entries calls the request invalid.
    .catch(ignoring(notFound, 'InvalidRequestException'));
}

const roleNameOf = (arn: string): string => arn.replace(/^.*?:role\//, '');

/** The functions' roles, by name: a record has room for no more than that. */
export function roleNames(): string[] {
  return Object.values(settings().roleArns).map(roleNameOf);
}

export function roleArnOf(name: string): string {
  return settings().roleArn.replace(/:role\/.*/, `:role/${name}`);
}

function adminIn(
  clusterName: string,
): Record<'clusterName' | 'principalArn' | 'policyArn', string> {
  const principalArn = settings().roleArn;
  const [, partition = 'aws'] = principalArn.split(':');
  const policyArn = `arn:${partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy`;
  return { clusterName, principalArn, policyArn };
}

/** Undefined if the installer has no entry. True only while it works, or after it was killed. */
export async function isAdmin(clusterName: string): Promise<boolean | undefined> {
  const { principalArn } = adminIn(clusterName);
  const listed = await eks
    .send(new ListAssociatedAccessPoliciesCommand({ clusterName, principalArn }))
    .catch(ignoring(notFound, 'InvalidRequestException'));
  return listed && (listed.associatedAccessPolicies ?? []).length > 0;
}

/** Runs `work` as cluster-admin. It may be run again from its start. */
export async function asClusterAdmin<Result>(
  clusterName: string,
  signal: AbortSignal,
  work: () => Promise<Result>,
): Promise<Result> {
  const admin = adminIn(clusterName);
  try {
    const input = { ...admin, accessScope: { type: 'cluster' as const } };
    await onceKnown(signal, () => eks.send(new AssociateAccessPolicyCommand(input)), notFound);
    return await onceKnown(signal, work);
  } finally {
    await eks.send(new DisassociateAccessPolicyCommand(admin)).catch(ignoring(notFound));
  }
}
