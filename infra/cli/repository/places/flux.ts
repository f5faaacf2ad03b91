import { at } from '../../files/parsed.ts';
import { folderNamedIn, isChart } from '../charts.ts';
import { inValues } from './helm-values.ts';
import { imageEntries, partsOf } from './kustomize.ts';
import { inlinePatches } from './patches.ts';
import { childrenAt, textAt, under, unknownAt } from './place.ts';
import type { Found, Place, Subject } from './place.ts';

export const fluxKustomization = 'Kustomization.kustomize.toolkit.fluxcd.io';
export const helmRelease = 'HelmRelease.helm.toolkit.fluxcd.io';

const advice =
  'Its chart is not here to be rendered. Add the image with its digest to spec.postRenderers[].kustomize.images, which works for any chart';

function inRelease(subject: Subject): Found[] {
  const { value, file } = subject;
  const source = at(value, ['spec', 'chart', 'spec']);
  const name = textAt(source, 'chart') ?? textAt(value, 'spec', 'chartRef', 'name');
  const isInGit = textAt(source, 'sourceRef', 'kind') === 'GitRepository';
  const folder = isInGit ? folderNamedIn(file, name) : undefined;
  const isHere = folder !== undefined && isChart(folder);
  const afterwards = childrenAt(value, 'spec', 'postRenderers').flatMap(([, path]) => [
    ...imageEntries(subject, ...path, 'kustomize', 'images'),
    ...inlinePatches(subject, ...path, 'kustomize', 'patches'),
  ]);
  const isReplaced = ({ image }: Found): boolean =>
    afterwards.some(({ override, unknown }) => !unknown && override?.name === partsOf(image).name);

  const path = ['spec', 'values'];
  const values = inValues(at(value, path), name === 'app-template');
  return [
    ...under(path, values, true).map((found) => ({
      ...found,
      isPlaceholder: isReplaced(found),
      advice,
    })),
    ...afterwards,
    // app-template has no image but those in its values.
    ...(isHere || !name || name === 'app-template'
      ? []
      : [
          unknownAt(
            ['spec', source ? 'chart' : 'chartRef'],
            'is a chart, which may bring images of its own',
          ),
        ]),
  ];
}

export const flux: Place = (subject) => {
  if (subject.type === helmRelease) return inRelease(subject);
  if (subject.type !== fluxKustomization) return [];
  const path = textAt(subject.value, 'spec', 'path');
  const isElsewhere = path !== undefined && !folderNamedIn(subject.file, path);
  return [
    ...imageEntries(subject, 'spec', 'images'),
    ...inlinePatches(subject, 'spec', 'patches'),
    ...(isElsewhere ? [unknownAt(['spec', 'path'], 'is not in this repository')] : []),
  ];
};
