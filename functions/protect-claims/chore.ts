import type { Config } from '../../events/config/config.ts';
import { workloadKinds } from '../../events/kinds.ts';
import { settingPrefix } from '../../events/names.ts';
import { checkSettings, settingsWithoutEffect } from '../shared/chores/check-settings.ts';
import {
  withoutRevisions,
  type Chore,
  type Context,
  type Decision,
  type Finding,
  type Key,
} from '../shared/chores/chore.ts';
import { distinct } from '../shared/chores/findings.ts';
import { ifKnown } from '../shared/kubernetes/known.ts';
import {
  isTerminating,
  namespaceOf,
  namespaceRef,
  refOf,
  type KubeObject,
} from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import {
  annotationsOf,
  hasSettings,
  sourcesOf,
  type Source,
} from '../shared/settings/effective.ts';
import { markOf } from '../shared/storage/claim/records.ts';
import { holdName } from '../shared/storage/hold/policy.ts';
import { holdRules } from '../shared/storage/hold/read.ts';
import {
  decideProtection,
  readProtection,
  type ProtectionView,
} from '../shared/storage/protection.ts';
import { askedBy } from '../shared/storage/terms.ts';
import { userRules } from '../shared/storage/users.ts';
import {
  clusterKey,
  decideCluster,
  discoverVolumes,
  readCluster,
  type ClusterView,
} from './cluster.ts';
import { watchDeletes, withDeleters } from './deletes.ts';
import { locate } from './locate.ts';
import { watchVolumes, withMoved } from './watch.ts';

type View =
  | ({ about: 'disks' } & ProtectionView)
  | ({ about: 'cluster' } & ClusterView)
  /** A workload or a pod on which a wish for safety may do nothing. */
  | { about: 'settings'; object?: KubeObject };

const misplacedOn = [...workloadKinds.filter((kind) => kind !== 'StatefulSet'), 'Pod'] as const;

async function read(key: Key, reader: Reader, context: Context): Promise<View> {
  const { kind, namespace, name } = key;
  if (kind === clusterKey.kind) return { about: 'cluster', ...(await readCluster(reader)) };
  const other = misplacedOn.find((one) => one === kind);
  if (other) return { about: 'settings', object: await reader.get(other, namespace, name) };
  const view = await readProtection(key, reader, context);
  return { about: 'disks', ...(await withMoved(reader, view)) };
}

/** A chore that is not installed cannot say so itself. A survey has its own check. */
function lackOfCopy({ namespace }: ProtectionView, { config, survey }: Context): Finding[] {
  const chore = 'protect-objects';
  if (!namespace || survey || config.chores.includes(chore)) return [];
  return checkSettings(namespace, { [chore]: chore }, (key) => key === settingPrefix + chore);
}

function decide(view: View, context: Context): Decision {
  if (view.about === 'cluster') return decideCluster(view, context);
  if (view.about === 'settings')
    return { actions: [], findings: view.object ? settingsWithoutEffect(view.object) : [] };
  const decision = decideProtection(view, context);
  const objects = [
    ...(view.namespace ? [view.namespace] : []),
    ...view.sets,
    ...[...view.claims.values()].map(({ claim }) => claim),
    ...[...view.claims.values(), ...view.volumes.values()].flatMap(
      ({ volume }) => ifKnown(volume) ?? [],
    ),
  ];
  const { deletes, news } = watchDeletes(view, context);
  const { notices, remember } = watchVolumes(view, decision, deletes);
  const findings = [
    ...withDeleters(decision.findings, view, deletes),
    ...objects.flatMap((object) => settingsWithoutEffect(object)),
    ...lackOfCopy(view, context),
    ...(context.survey ? notices : []),
  ];
  return { ...decision, findings: distinct(findings), notices: [...news, ...notices], remember };
}

const isMarked = (claim: KubeObject): boolean => markOf(claim) !== undefined;

const noSources: Source[] = [];

/** What a claim or a set inherits brings its namespace into the sweep by itself. */
function ownSourcesOf(object: KubeObject, config: Config): Source[] {
  if (object.kind === 'Namespace') return sourcesOf(undefined, object, config);
  return hasSettings(object) ? [annotationsOf(object, 'object')] : noSources;
}

/** Holds, quarantines and purges the volumes of deleted claims. It writes to no claim, and deletes nothing. */
export const protectClaims: Chore<View> = {
  name: 'protect-claims',
  optIns: ['protect-claims'],
  scope: 'namespace',
  sharesMemoryWith: 'collect-claims',
  speaksInPause: true,
  locate,
  subjects: [
    { kind: 'Namespace' },
    { kind: 'PersistentVolumeClaim' },
    ...workloadKinds.map((kind) => (kind === 'ReplicaSet' ? withoutRevisions : { kind })),
    { kind: 'Pod' },
  ],
  discover: {
    rules: [...holdRules, ...allow(['list'], ['PersistentVolume'])],
    keys: discoverVolumes,
  },
  survey: {},
  probe: 'PersistentVolumeClaim',
  rules: (config) => [
    ...userRules(config),
    ...allow(['get', 'list', 'patch'], ['PersistentVolume']),
    ...holdRules,
    // The bindings, which it may not touch, confine the policy to volumes.
    ...allow(['create', 'patch'], ['ValidatingAdmissionPolicy']).map((rule) => ({
      ...rule,
      resourceNames: [holdName],
    })),
  ],
  sweepKey(object, _, config) {
    if (misplacedOn.some((kind) => kind === object.kind))
      return settingsWithoutEffect(object).length > 0 ? refOf(object) : undefined;
    const { terms, unreadable } = askedBy(ownSourcesOf(object, config));
    const isConcerned =
      terms.protectedBy !== undefined ||
      unreadable.length + settingsWithoutEffect(object).length > 0 ||
      (object.kind === 'PersistentVolumeClaim' && (isTerminating(object) || isMarked(object)));
    return isConcerned ? namespaceRef(namespaceOf(refOf(object))) : undefined;
  },
  read,
  decide: (view, context) => decide(view, { ...context, givesNotice: true }),
};
