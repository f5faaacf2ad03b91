// What an EKS cluster must have before it can be enrolled. `install` and `doctor` share this list.
import type { Cluster } from '@aws-sdk/client-eks';

export interface Lack {
  problem: string;
  advice: string;
  /** The arguments of `aws eks update-cluster-config` that mend it. */
  update?: string[];
}

/** ValidatingAdmissionPolicies are served from 1.30. */
const oldestMinor = 30;

export function versionLack({ version = '' }: Cluster): Lack | undefined {
  const [major = 0, minor = 0] = version.split('.').map(Number);
  if (major > 1 || minor >= oldestMinor) return undefined;
  return {
    problem: `It runs Kubernetes ${version}.`,
    advice: `Upgrade it to 1.${oldestMinor} or later.`,
  };
}

export function accessModeLack({ accessConfig }: Cluster): Lack | undefined {
  if (accessConfig?.authenticationMode?.startsWith('API')) return undefined;
  return {
    problem: 'The cluster takes no access entries.',
    advice:
      'Set its mode to API_AND_CONFIG_MAP. That keeps aws-auth working, and cannot be undone.',
    update: ['--access-config', 'authenticationMode=API_AND_CONFIG_MAP'],
  };
}

export function auditLogLack({ logging }: Cluster): Lack | undefined {
  const setups = logging?.clusterLogging ?? [];
  if (setups.some(({ enabled, types }) => enabled && types?.includes('audit'))) return undefined;
  return {
    problem: 'Audit logging is off.',
    advice: 'Turn it on, or set aws.audit to false.',
    update: [
      '--logging',
      JSON.stringify({ clusterLogging: [{ types: ['audit'], enabled: true }] }),
    ],
  };
}

/** Why a function outside a VPC, which has no fixed address, is shut out. */
export function endpointLack({ resourcesVpcConfig: vpc }: Cluster): Lack | undefined {
  const isPrivate = vpc?.endpointPublicAccess === false;
  const allowed = vpc?.publicAccessCidrs ?? ['0.0.0.0/0'];
  if (!isPrivate && allowed.includes('0.0.0.0/0')) return undefined;
  return {
    problem: isPrivate
      ? 'Its endpoint is private.'
      : `Its endpoint admits only ${allowed.join(', ')}.`,
    advice: 'Set aws.networks to subnets from which it can be reached on port 443.',
  };
}

export function noFreeSubscription(group: string): Lack {
  return {
    problem: `${group} has no room for another subscription filter.`,
    advice: 'Delete one of its filters.',
  };
}

/** What CloudWatch Logs says to any call about the subscriptions of such a group. */
export function isOfWrongClass(error: unknown): boolean {
  return error instanceof Error && /only supported on the Standard log class/i.test(error.message);
}

export function wrongLogClass(group: string): Lack {
  return {
    problem: `${group} is not of the Standard log class, and so takes no subscription filter.`,
    advice:
      'A class cannot be changed: make the group anew as Standard, or set aws.audit to false.',
  };
}

export function updateCommand(cluster: string, update: string[], region?: string): string[] {
  const where = region ? ['--region', region] : [];
  return ['aws', 'eks', 'update-cluster-config', '--name', cluster, ...update, ...where];
}
