import { operatorFields } from '../../../../functions/shared/pins/operators.ts';
import type { Path } from '../../files/parsed.ts';
import { childrenAt, textAt, whole, type Place } from './place.ts';

const refusal =
  'Some operators break on a digest. If this one takes it, list the field under imageFields in the configuration';

function pathsMatching(value: unknown, pattern: string): Path[] {
  return pattern
    .split('.')
    .reduce<Path[]>(
      (paths, step) =>
        paths.flatMap((path) =>
          step === '*' ? childrenAt(value, ...path).map(([, child]) => child) : [[...path, step]],
        ),
      [[]],
    );
}

/** The fields in which an operator's custom resource names the image of its pods. */
export const operators: Place = ({ value, type, imageFields }) => {
  const [kind = '', ...group] = type.split('.');
  return operatorFields(group.join('.'), kind, imageFields).flatMap((row) =>
    pathsMatching(value, row.path).flatMap((path) => {
      const image = textAt(value, ...path);
      if (!image) return [];
      // A render shows only that the field changes, not what the operator makes of it.
      return {
        ...whole(path, image),
        ...(!row.takesDigest && !image.includes('@') && { refusal }),
      };
    }),
  );
};
