import { lookupFailed, shortened } from '../../../functions/shared/pins/findings.ts';
import type { Finding } from '../../../functions/shared/chores/chore.ts';
import type { Failure } from '../../../functions/shared/images/resolver.ts';
import { describe } from '../../../functions/shared/kubernetes/objects.ts';
import { labelOf } from '../files/input-error.ts';
import type { Site } from './site.ts';

export const placeOf = ({ file, line }: Site): string => `${labelOf(file)}:${line}`;

/** A values file or a kustomization is no object, and its field says more than its name. */
export const holderOf = ({ object, label, value }: Site): string =>
  value || object.kind === 'File' || !object.namespace ? label : describe(object);

function about(
  site: Site,
  reason: Finding['reason'],
  message: string,
  more: Finding['details'] = {},
): Finding {
  const details = { ...more, file: labelOf(site.file), line: site.line, field: site.label };
  return { reason, object: site.object, message, details };
}

/** For an image that is unpinned or invalid. `rest` says why it stays so. */
export function findingAbout(site: Site, rest = site.refusal): Finding {
  const { image, why, state, label } = site;
  if (image === '') return about(site, 'UnpinnedImage', `${label} ${why ?? ''}.`);
  if (state === 'invalid') {
    const where = holderOf(site) === label ? '' : `In ${holderOf(site)}, `;
    const remedy = /^(?:variable|flag) /.test(label)
      ? 'Correct it, or narrow image-env or image-args.'
      : 'Correct it.';
    return about(
      site,
      'InvalidImage',
      `${where}${label} does not name an image: ${why ?? ''}. ${remedy}`,
    );
  }
  const verb = holderOf(site) === label ? 'names' : 'runs';
  const message = `${holderOf(site)} ${verb} ${image} by tag alone${why ? `, and ${why}` : ''}.${rest ? ` ${rest}.` : ''}`;
  return about(site, 'UnpinnedImage', message, { images: image });
}

export function staleDigest(
  site: Site,
  digest: string,
  rest = 'Run "kubetender pin --update --write"',
): Finding {
  const message = `${holderOf(site)} is pinned to ${shortened(site.image)}, but that tag names ${shortened(digest)}. The runtime goes by the digest alone. ${rest}.`;
  return about(site, 'StaleDigest', message, {
    image: site.image,
    digest,
    ...digestsOf(site, digest),
  });
}

/** As fields for `details`. */
export function digestsOf({ image, wrong }: Site, newDigest?: string): Finding['details'] {
  const [, oldDigest] = (wrong?.image ?? image).split('@');
  return { ...(oldDigest && { oldDigest }), ...(newDigest && { newDigest }) };
}

/** For a digest that is known, with no registry, to belong to another tag. */
export function foreignDigest(site: Site, withheld?: string): Finding {
  const { defeat, formerly = '', refusal, wrong, value, isSeparate } = site;
  const image = wrong?.image ?? site.image;
  const why =
    defeat ?? `That is the digest that ${formerly} had, and the runtime goes by the digest alone`;
  // Only a render can show that the digest may move.
  const mend =
    value && (wrong ?? isSeparate)
      ? 'Run "kubetender pin --write"'
      : 'Give each tag a digest of its own';
  const update = `Run "kubetender pin --update --write --only ${image.replace(/@.*/, '')}"`;
  const remedy = refusal ?? (value && withheld) ?? (defeat ? mend : update);
  const message = `${holderOf(site)} is pinned to ${shortened(image)}. ${why}. ${remedy}.`;
  return about(site, 'StaleDigest', message, { image, ...digestsOf(site) });
}

export function lookupFailedAt(site: Site, failure: Failure): Finding {
  const { message, details } = lookupFailed(site.object, site.image.replace(/@.*/, ''), failure);
  return about(site, 'ImageLookupFailed', message, details);
}

/** For a file or a line that could not be judged. */
export function unknownMessage({ label, why = '' }: Site): string {
  return `${label ? `${label} ` : ''}${why}.`;
}
