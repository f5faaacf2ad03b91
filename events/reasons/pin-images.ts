import type { ReasonTable } from './reason.ts';

export const pinImagesReasons = {
  ImagesPinned: { meaning: 'Digests were added to image references, or moved with their tags.' },
  ImagesUnpinned: { meaning: "kubetender's digests were taken off a workload." },
  PinsRecorded: { meaning: "The record of which digests are kubetender's was put right." },
  FieldsReleased: {
    meaning: 'kubetender gave up the fields that it wrote, so that the next apply has no conflict.',
  },
  UnpinnedImage: {
    severity: 'warning',
    meaning: 'An image is named by a tag alone. The message says why it is not being pinned.',
  },
  InvalidImage: {
    severity: 'warning',
    meaning: 'An image field, or a variable or flag named as one, is not an image reference.',
  },
  DigestSkew: {
    severity: 'critical',
    meaning: 'The pods of one workload run different builds under one tag.',
  },
  PinnedDigestMissing: {
    severity: 'critical',
    meaning: 'The registry no longer has a pinned digest, so the next pull will fail.',
  },
  StaleDigest: {
    severity: 'warning',
    meaning:
      'A digest in a file is not the one that its tag names, or an override of the tag leaves it behind.',
  },
  ImageLookupFailed: {
    severity: 'warning',
    meaning: 'A registry gave no usable answer about an image. The message names the cause.',
  },
  ImageVariable: {
    severity: 'info',
    meaning: "A variable holds its container's image, but `image-env` does not name it.",
  },
  AdmissionNotEnabled: {
    severity: 'warning',
    meaning: '`on-admission` is set in a namespace that lacks the admission label.',
  },
  PinReverted: {
    severity: 'warning',
    meaning: 'Something has taken a pin off three times, so kubetender has stopped pinning it.',
  },
  FollowHeld: {
    severity: 'info',
    meaning: 'A followed tag has moved, but the workload stays as it is. The message says why.',
  },
} as const satisfies ReasonTable;
