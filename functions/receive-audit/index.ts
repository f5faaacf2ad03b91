// What infra/ may use of this function.
export { receiveAuditHandler } from './receive-audit.ts';
