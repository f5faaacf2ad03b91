import { optionalInSurvey, type Context, type Finding, type Key } from '../shared/chores/chore.ts';
import { unreadableAmong } from '../shared/chores/findings.ts';
import type { CredentialSource } from '../shared/images/credentials/credential.ts';
import type { Resolver } from '../shared/images/resolver.ts';
import {
  controllerOf,
  isTerminating,
  type KubeObject,
  type Pod,
} from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { valueOf } from '../shared/kubernetes/records.ts';
import { askAbout, hasLostPin, type Image } from '../shared/pins/answers.ts';
import { imageFields } from '../shared/pins/fields.ts';
import { pullSecretsOf } from '../shared/pins/pull-secrets.ts';
import { pinsRecord, type Pins } from '../shared/pins/record.ts';
import { runningDigests } from '../shared/pins/running.ts';
import { pinSettings, type PinSettings } from '../shared/pins/settings.ts';
import {
  groupsOf,
  isOpen,
  targetsOf,
  wasSetByUndo,
  type Invalid,
  type Target,
} from '../shared/pins/targets.ts';
import type { Surroundings } from '../shared/rollouts/harm.ts';
import { readRoom } from '../shared/rollouts/room.ts';
import { readClaimAtRisk } from '../shared/storage/restart.ts';
import { podSpecOf } from '../shared/workloads/admission.ts';
import {
  isPodOfDeployment,
  isRevision,
  readWorkload,
  selectorOf,
  type Workload,
} from '../shared/workloads/workload.ts';
import { readHistory } from './history.ts';
import { readMemory, type Memory } from './memory.ts';
import { unpulledDigests } from './stuck-pods.ts';

export interface Subject extends Surroundings {
  object: Workload | Pod;
  namespace?: KubeObject;
  settings: PinSettings;
  record?: Pins;
  memory?: Memory;
  /** Findings about records that cannot be read. */
  unreadable: Finding[];
  targets: Target[];
  invalid: Invalid[];
  /** Empty unless the object has opted in or is being surveyed. */
  images: Image[];
  /** After a rollback: the digests of the revisions that it left behind. */
  rolledBack: string[];
  pods: Pod[];
  pullSecrets?: CredentialSource;
  /** Set if they have not been read, as no restart was foreseen. Only the registry knows of a lost pin. */
  readSurroundings?: () => Promise<Surroundings>;
}

export interface View {
  key: Key;
  /** Undefined if the object is gone, or only a part of another workload. */
  subject?: Subject;
}

/** A Job or a Pod that has an owner is reported through that owner, if at all. */
function standsAlone(object: KubeObject): boolean {
  const isPart = ['Job', 'Pod'].includes(object.kind) && controllerOf(object);
  return !isPart && !isRevision(object) && !isTerminating(object);
}

async function podsOf(reader: Reader, object: Workload | Pod): Promise<Pod[]> {
  const labels = object.kind === 'Pod' ? undefined : selectorOf(object);
  if (!labels) return [];
  const { namespace, uid } = object.metadata;
  const pods = await reader.list('Pod', { namespace, labels, lean: true });
  if (!uid) return pods;
  // Selectors may overlap.
  return pods.filter((pod) =>
    object.kind === 'Deployment' ? isPodOfDeployment(pod, object) : controllerOf(pod)?.uid === uid,
  );
}

export async function read(key: Key, reader: Reader, context: Context): Promise<View> {
  const [object, namespace] = await Promise.all([
    key.kind === 'Pod' ? reader.get('Pod', key.namespace, key.name) : readWorkload(reader, key),
    reader.get('Namespace', '', key.namespace),
  ]);
  const spec = object && podSpecOf(object);
  if (!spec || !standsAlone(object)) return { key };

  const settings = pinSettings(object, namespace, context.config);
  const readings = { record: pinsRecord.read(object), memory: readMemory(context.memory, object) };
  const [record, memory] = [valueOf(readings.record), valueOf(readings.memory)];
  const unreadable = unreadableAmong(object, {
    [pinsRecord.annotation]: readings.record,
    'in the ledger': readings.memory,
  });
  const isOn = settings.mode !== 'disabled';
  const fields = isOn || context.survey ? imageFields(spec, settings.names) : [];
  const workload = object.kind === 'Pod' ? undefined : object;

  // Other tools than kubectl show their rollback of a Deployment by rewinding its record.
  const isRewound = (record?.generation ?? Infinity) < (memory?.generation ?? 0);
  const wasUndone = isRewound || fields.some((field) => wasSetByUndo(object, field));
  const history =
    isOn && wasUndone && workload ? await readHistory(reader, workload, settings.names) : [];
  const { targets, invalid } = targetsOf(object, fields, {
    record,
    remembered: memory?.pins,
    history,
  });

  const follows = settings.mode === 'follow';
  const hasBare = targets.some(({ reference }) => reference.digest === undefined);
  const mayRoll = isOn && (follows || targets.some(isOpen));
  const mayBeStuck = isOn && record?.earlier && !['Deployment', 'CronJob'].includes(object.kind);
  async function readSurroundings(): Promise<Surroundings> {
    const [room, claimAtRisk] = await Promise.all([
      workload && optionalInSurvey(readRoom(reader, workload), context),
      workload && optionalInSurvey(readClaimAtRisk(reader, workload, context), context),
    ]);
    return { room, claimAtRisk };
  }
  const [pods, surroundings] = await Promise.all([
    hasBare || mayBeStuck ? optionalInSurvey(podsOf(reader, object), context) : [],
    mayRoll ? readSurroundings() : {},
  ]);
  const images = groupsOf(targets).map((group) => ({
    group,
    follows,
    running: runningDigests(group, pods ?? []),
    earlier: record?.earlier,
    unpulled: unpulledDigests(group, pods ?? [], record?.earlier),
  }));
  const inUse = targets.map(({ reference }) => reference.digest);
  const rolledBack = history.flatMap(({ digest }) =>
    follows && digest && !inUse.includes(digest) ? digest : [],
  );
  const pullSecrets = pullSecretsOf(reader, key.namespace, spec);
  return {
    key,
    subject: {
      object,
      namespace,
      settings,
      record,
      memory,
      unreadable,
      targets,
      invalid,
      images,
      rolledBack,
      ...surroundings,
      pods: pods ?? [],
      pullSecrets,
      readSurroundings: mayRoll ? undefined : readSurroundings,
    },
  };
}

export async function resolve(view: View, resolver: Resolver, context: Context): Promise<View> {
  const { subject } = view;
  if (!subject) return view;
  const options = { since: context.askedAt, pullSecrets: subject.pullSecrets };
  const images = await Promise.all(
    subject.images.map(async (image) => ({
      ...image,
      answers: await askAbout(image, resolver, options),
    })),
  );
  const surroundings = images.some(hasLostPin) ? await subject.readSurroundings?.() : undefined;
  return { ...view, subject: { ...subject, ...surroundings, images } };
}
