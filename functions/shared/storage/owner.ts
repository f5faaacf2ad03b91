import type { Config } from '../../../events/config/config.ts';
import type { Metadata } from '../kubernetes/objects.ts';

export interface Ownership {
  /** Both of the others, in words. */
  owner: string | null;
  /** The value of one of `claims.ownerLabels`. */
  team?: string;
  /** The Helm release or the GitOps application. */
  application?: string;
}

export type Marked = Pick<Metadata, 'labels' | 'annotations'> | undefined;

/** The labels and annotations that name an application, the surest first. */
const applicationMarks = [
  ['argocd.argoproj.io/tracking-id', 'Argo CD application'],
  ['argocd.argoproj.io/instance', 'Argo CD application'],
  ['helm.toolkit.fluxcd.io/name', 'Flux HelmRelease'],
  ['kustomize.toolkit.fluxcd.io/name', 'Flux Kustomization'],
  ['meta.helm.sh/release-name', 'Helm release'],
  // A StatefulSet's claims get only its selector, where charts put one of these.
  ['app.kubernetes.io/instance', 'release'],
  ['release', 'release'],
] as const;

function markOn(object: Marked, key: string): string | undefined {
  const value: unknown = object?.labels?.[key] ?? object?.annotations?.[key];
  return typeof value === 'string' && value !== '' ? value : undefined;
}

function applicationOf(objects: Marked[]): string | undefined {
  for (const [key, tool] of applicationMarks) {
    const name = objects.map((object) => markOn(object, key)).find(Boolean);
    // A tracking id goes on with the object's own name.
    if (name) return `${tool} ${name.replace(/:.*/s, '')}`;
  }
  return undefined;
}

/** What a volume's record keeps of it, for when the set and the namespace are gone. */
export type Owner = Pick<Ownership, 'team' | 'application'>;

/** Whose something is, by its own marks and its workload's, and else by its namespace's. */
export function ownershipOf(
  objects: Marked[],
  namespace: Marked,
  config: Config,
  recorded: Owner = {},
): Ownership {
  const teamOf = (some: Marked[]): string | undefined =>
    some.flatMap((one) => config.claims.ownerLabels.map((key) => markOn(one, key))).find(Boolean);
  const team = teamOf(objects) ?? teamOf([namespace]) ?? recorded.team;
  const application = applicationOf(objects) ?? recorded.application ?? applicationOf([namespace]);
  return { owner: [team, application].filter(Boolean).join(', ') || null, team, application };
}

/** What a claim's set and namespace say of its owner, if anything. */
export function inheritedOwner(set: Marked, namespace: Marked, config: Config): Owner | undefined {
  const { owner, team, application } = ownershipOf([set], namespace, config);
  // An annotation can be as long as the record may be.
  return owner ? { team: team?.slice(0, 253), application: application?.slice(0, 253) } : undefined;
}
