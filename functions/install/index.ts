// What infra/ may use of this function.
export { contains, installationLabel, installedKinds, installedObjects } from './apply.ts';
export {
  accessModeLack,
  auditLogLack,
  endpointLack,
  isOfWrongClass,
  noFreeSubscription,
  updateCommand,
  versionLack,
  wrongLogClass,
  type Lack,
} from './readiness.ts';
export type { Settings } from './settings.ts';
