// What infra/ may use of this function.
export { relabel } from './chore.ts';
export type { Worker } from './decide.ts';
export {
  dependentKinds,
  journalKeyOf,
  journalManifest,
  parseJournal,
  record,
  workOf,
  type Belonging,
  type Dependent,
  type Journal,
  type Plan,
  type Work,
} from './journal.ts';
export {
  editsBetween,
  entryOf,
  follow,
  followLabels,
  labelsAt,
  labelSelectorSchema,
  tidy,
  withLabels,
  type Change,
  type Edits,
  type Side,
} from './labels.ts';
export { contentOf, manifestOf, markLabel, markOf } from './marks.ts';
export {
  relabelKinds,
  revisionKindOf,
  selectorIn,
  templateIn,
  type Revision,
  type Subject,
} from './objects.ts';
export { renamedOwnership } from './ownership.ts';
export { startOf, wayBack } from './route.ts';
export { dependentSites, placementRules, placementSites, type Rule, type Site } from './sites.ts';
export { differingSizes, parseSize, setSizes, sizesOf, sizeWords, type Sizes } from './sizes.ts';
export { moveWrite } from './steps/labels.ts';
export { guardWrite, podWrite } from './steps/guard.ts';
export { orphanDelete } from './steps/remove.ts';
export { functionKindOf, type Fetch } from './view.ts';
export { activityOf, summaryOf } from './words.ts';
export { look, turnFor, type Look } from './worker.ts';
