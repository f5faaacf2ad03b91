// What infra/ may use of this function.
export { contains, installationLabel, installedKinds, installedObjects } from './apply.ts';
export {
  accessModeLack,
  auditLogLack,
  endpointLack,
  noFreeSubscription,
  updateCommand,
  versionLack,
  type Lack,
} from './readiness.ts';
export type { Settings } from './settings.ts';
