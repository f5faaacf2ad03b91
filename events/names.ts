/** The namespace that holds the configuration, the ledgers and the journals. */
export const installNamespace = 'kubetender';

/** Annotations that users write. */
export const settingPrefix = 'kubetender.io/';

/** Annotations and labels that kubetender writes. */
export const statePrefix = 'state.kubetender.io/';

/** On a volume that is held if its claim is deleted: the claim's namespace. */
export const protectedLabel = `${statePrefix}protected`;

/** On a volume whose claim is gone or about to go: the claim's namespace. */
export const quarantineLabel = `${statePrefix}quarantined`;

/** A label, not an annotation, because webhooks select namespaces by label. */
export const admissionLabel = `${settingPrefix}admission`;

/** How the name of each relabel journal begins. Audit events show no more of a ConfigMap. */
export const journalPrefix = 'relabel-';

/** The Kubernetes user that a function acts as. */
export function userOf(functionName: string): string {
  return `kubetender:${functionName}`;
}

export function isSystemNamespace(namespace: string): boolean {
  return namespace.startsWith('kube-');
}

/** What the claims of `doctor`'s probe volumes name. No namespace can have a dot in its name. */
export const holdProbeNamespace = 'kubetender.probe';
