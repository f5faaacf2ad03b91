import { changesTemplate, podSpecOf, type Admission } from '../shared/workloads/admission.ts';
import type { Resolver } from '../shared/images/resolver.ts';
import { valueOf } from '../shared/kubernetes/records.ts';
import { askAbout } from '../shared/pins/answers.ts';
import { applyChanges, changesFor, type Change } from './changes.ts';
import { choose, type Choice } from './choose.ts';
import { anyName, imageFields, type Names } from '../shared/pins/fields.ts';
import { lookupFailed } from '../shared/pins/findings.ts';
import { invalidImage } from './findings.ts';
import { pinsRecord, type Pins } from '../shared/pins/record.ts';
import { pinSettings } from '../shared/pins/settings.ts';
import {
  groupsOf,
  isOpen,
  referencesIn,
  targetsOf,
  type Group,
  type Past,
} from '../shared/pins/targets.ts';

/** Following is left to the chore: an unrelated edit must not pick up a moved tag. */
async function chooseOnce(group: Group, images: Resolver): Promise<Choice> {
  const question = { group, follows: false, running: [] };
  return choose(question, await askAbout(question, images, {}));
}

/**
 * Gives a tag that is applied again the digest that it has in the stored object, so that an
 * unchanged manifest changes nothing even while the registry is down. Only a digest that `images`
 * knows to be gone is replaced.
 */
async function putBack(
  { draft, old }: Admission,
  names: Names,
  past: Past,
  images?: Resolver,
): Promise<void> {
  const stored = new Map(
    imageFields(old && podSpecOf(old), names).map(({ id, value }) => [id, value]),
  );
  const { targets } = targetsOf(draft, imageFields(podSpecOf(draft), names), past);
  const perGroup = await Promise.all(
    groupsOf(targets).map(async (group) => {
      const back = (group.held ? changesFor(group, group.held) : []).filter(
        ({ target, value }) => stored.get(target.field.id) === value,
      );
      const choice = images && back.length > 0 ? await chooseOnce(group, images) : undefined;
      const isGone = choice?.outcome === 'digest' && choice.digest !== group.held;
      return isGone ? changesFor(group, choice.digest) : back;
    }),
  );
  const changes = perGroup.flat();
  if (changes.length > 0) applyChanges(draft, past.record, targets, changes);
}

async function pinTheRest(admission: Admission, names: Names, past: Past): Promise<void> {
  const { draft, images, warn } = admission;
  const { targets, invalid } = targetsOf(draft, imageFields(podSpecOf(draft), names), past);
  for (const one of invalid) warn(invalidImage(draft, one).message);

  const groups = groupsOf(targets).filter((group) => group.targets.some(isOpen));
  const changes = await Promise.all(
    groups.map(async (group): Promise<Change[]> => {
      const choice = await chooseOnce(group, images);
      if (choice.outcome === 'failed')
        warn(lookupFailed(draft, group.tag.bare, choice.failure).message);
      return choice.outcome === 'digest' ? changesFor(group, choice.digest) : [];
    }),
  );
  applyChanges(draft, past.record, targets, changes.flat());
}

/** Pins what is created, and what rolls out in any case. It never starts a rollout of its own. */
export async function pinAtAdmission(admission: Admission): Promise<void> {
  const { draft, old, namespace, config, images, warn } = admission;
  const readings = [pinsRecord.read(draft), pinsRecord.read(old ?? draft)] as const;
  if (readings.some(({ state }) => state === 'unreadable')) return;
  // `kubectl replace` takes the record off along with the pins.
  const record: Pins | undefined = valueOf(readings[0]) ?? valueOf(readings[1]);
  const { mode, names, invalid } = pinSettings(draft, namespace, config);
  const history = referencesIn(imageFields(old && podSpecOf(old), names).map(({ value }) => value));

  if (old && (draft.kind === 'Job' || draft.kind === 'Pod')) {
    // Whatever the settings are now: without its pins, the API server would refuse the write.
    if (record) await putBack(admission, anyName, { record });
    return;
  }
  for (const { message } of invalid) warn(message);
  if (mode === 'disabled' || invalid.length > 0) return;
  if (old) await putBack(admission, names, { record, history }, images);
  if (!changesTemplate(draft, old)) return;
  await pinTheRest(admission, names, {
    record: valueOf(pinsRecord.read(draft)) ?? record,
    history,
  });
}
