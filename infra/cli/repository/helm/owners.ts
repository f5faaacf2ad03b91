// Which value answers for each image that the releases render.
import { repositoryKey, tagKey } from '../../../../functions/shared/images/reference.ts';
import { referencesIn } from '../../../../functions/shared/pins/targets.ts';
import { partsOf } from '../places/kustomize.ts';
import { dotted } from '../places/place.ts';
import { keyOf, type Setting } from './release.ts';
import type { Sighting } from './trace.ts';

/** One image of one value, in all the releases that run it. */
export interface Group {
  sightings: [Sighting, ...Sighting[]];
  owner?: Setting;
  /** Another image that would get the same digest, or has it. */
  rival?: string;
}

export const nameOf = ({ image }: Sighting): string => partsOf(image).name;
export const bare = (image: string): string => image.replace(/@.*/, '');
export const lastOf = (settings: Setting[]): Setting | undefined =>
  settings.toSorted((one, other) => one.rank - other.rank).at(-1);

/** The last word on the image's version. */
export const versionerOf = ({ tag, digest }: Sighting): Setting | undefined =>
  digest && digest.rank >= (tag?.rank ?? 0) ? digest : tag;

/** An environment that changes only the repository cannot share the digest that goes with its tag. */
function ownerOf(sighting: Sighting, sharing: Sighting[]): Setting | undefined {
  const isRenamed = (one: Sighting): boolean =>
    (lastOf(one.names)?.rank ?? 0) > (versionerOf(one)?.rank ?? Infinity);
  const isAlone = sharing.every((one) => nameOf(one) === nameOf(sighting));
  const isOriginal = sharing.some((one) => !isRenamed(one) && nameOf(one) === nameOf(sighting));
  return isRenamed(sighting) && !isAlone && !isOriginal
    ? lastOf(sighting.names)
    : versionerOf(sighting);
}

/** A word in a flag or a configuration is an image if a value that is named as one makes it. */
export const isImage = ({ slot, image, tag, names }: Sighting): boolean =>
  image !== '' &&
  (!slot.isWord ||
    image.includes('@') ||
    [tag, ...names].some((one) => /image/i.test(dotted(one?.valuesPath ?? []))));

/** In whatever spelling. An image that is named by its digest alone may be any tag of its repository. */
function areDifferent(...images: [string, string]): boolean {
  const references = referencesIn(images);
  const hasTags = references.every(({ tag, digest }) => tag ?? !digest);
  return new Set(references.map(hasTags ? tagKey : repositoryKey)).size > 1;
}

const keyFor = (setting: Setting | undefined): string => (setting ? keyOf(setting) : '');

function groupedBy(
  all: Sighting[],
  key: (one: Sighting) => string,
): Map<string, Group['sightings']> {
  const groups = new Map<string, Group['sightings']>();
  for (const one of all) {
    const known = groups.get(key(one));
    if (known) known.push(one);
    else groups.set(key(one), [one]);
  }
  return groups;
}

export function groupsOf(seen: Sighting[]): Group[] {
  const all = seen
    .filter((one) => isImage(one) || one.slot.unknown)
    .sort((one, other) => Number(one.slot.isWord ?? false) - Number(other.slot.isWord ?? false));
  const byVersion = groupedBy(all, (one) => keyFor(versionerOf(one)));
  const sharing = (one: Sighting): Sighting[] => byVersion.get(keyFor(versionerOf(one))) ?? [];
  const owners = new Map(all.map((one) => [one, ownerOf(one, sharing(one))]));
  const groups = groupedBy(all, (one) =>
    [
      keyFor(owners.get(one) ?? lastOf(one.names)) || one.release.chart,
      one.image || one.slot.label,
    ].join(' '),
  );
  return [...groups.values()].map((sightings) => {
    const [first] = sightings;
    const owner = owners.get(first);
    const rival = sharing(first).find(
      (one) =>
        owner && keyFor(owners.get(one)) === keyFor(owner) && areDifferent(one.image, first.image),
    );
    return { sightings, owner, rival: rival && bare(rival.image) };
  });
}
