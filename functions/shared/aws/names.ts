// The stack, the functions and `doctor` find each other's resources by these names.

/** Begins the name of each of an installation's resources, and is the name of its stack and bus. */
export function prefixOf(installation: string): string {
  return installation === 'kubetender' ? installation : `kubetender-${installation}`;
}

export function resourceName(installation: string, part: string): string {
  return `${prefixOf(installation)}-${part}`;
}

export function logGroupName(installation: string, functionName: string): string {
  return `/aws/lambda/${resourceName(installation, functionName)}`;
}

export function auditLogGroup(cluster: string): string {
  return `/aws/eks/${cluster}/cluster`;
}

/** The secret with which one function reaches an external cluster. */
export function credentialsSecret(
  installation: string,
  cluster: string,
  functionName: string,
): string {
  return `${prefixOf(installation)}/${cluster}/${functionName}`;
}

/** The secret that lets a caller speak for a cluster. */
export function tokenSecret(
  installation: string,
  cluster: string,
  purpose: 'audit' | 'admission',
): string {
  return `${prefixOf(installation)}/${cluster}/${purpose}-token`;
}

/** The secret from which the admission tokens of discovered clusters are derived. */
export function admissionKeySecret(installation: string): string {
  return `${prefixOf(installation)}/admission-key`;
}

/** Where `install` keeps its records in Parameter Store. */
export function parameterPath(installation: string): string {
  return `/${prefixOf(installation)}/enrolment`;
}

/** The parameter that names the clusters which do not answer. */
export function unreachableParameter(installation: string): string {
  return `/${prefixOf(installation)}/unreachable`;
}

/** Not a function's user: the admission policies hold those back from what it has to write. */
export const installerUser = 'kubetender-install';

/** Stands for any discovered cluster in the packaged manifests. No real one can have this name. */
export const discoveredPlaceholder = '_discovered_';

/** Stands for a cluster in the custom resource that removes the log subscriptions. */
export const subscriptionsPlaceholder = '_subscriptions_';

/** One for each place that can drop work, with what a message there means. */
export const deadLetterQueues = {
  'dead-audit': 'audit batches that could not be forwarded',
  'dead-events': 'events that could not be delivered',
  'dead-work': 'events that a chore failed on five times',
} as const;

export type DeadLetterQueue = keyof typeof deadLetterQueues;

export const metricNamespace = 'Kubetender';

/** Stands in the packaged manifests for the webhook's URL, which is known only at deployment. */
export const admissionPlaceholder = 'https://admission.invalid';

/** How the names of what `doctor` makes for a moment begin. */
export const probePrefix = 'kubetender-doctor-';

/** The annotation by which `admit` shows `doctor` that it was reached. */
export const probeAnswer = 'state.kubetender.io/admitted';
