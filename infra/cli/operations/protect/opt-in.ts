import { settingPrefix } from '../../../../events/names.ts';
import type { SettingKey } from '../../../../events/settings.ts';
import { actionsFor, nothingDue, type Task } from '../../../../functions/shared/chores/chore.ts';
import {
  isKnown,
  unlessForbidden,
  type Known,
} from '../../../../functions/shared/kubernetes/known.ts';
import { namespaceRef, type KubeObject } from '../../../../functions/shared/kubernetes/objects.ts';
import { edit, setMetadata } from '../../../../functions/shared/kubernetes/writes.ts';
import { findingEntry } from '../../../../functions/shared/runtime/outcomes.ts';
import type { SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { holdName, type Binding } from '../../../../functions/shared/storage/hold/policy.ts';
import { bindingWrite } from '../../../../functions/shared/storage/hold/steps.ts';
import { protection } from '../../../../functions/shared/storage/protection.ts';
import type { Report } from '../../report.ts';
import { runUntilDone } from '../until-done.ts';
import { checkNamespace, policyTimeout } from './check.ts';

/** Sets the annotations, and makes a binding that outlasts any installation's. */
function optIn(
  keys: SettingKey[],
): Task<{ namespace?: KubeObject; binding: Known<Binding | undefined> }> {
  return {
    name: 'protect-claims',
    read: async ({ name }, reader) => ({
      namespace: await reader.get('Namespace', '', name),
      binding: await unlessForbidden(reader.get('ValidatingAdmissionPolicyBinding', '', holdName)),
    }),
    decide({ namespace, binding }) {
      if (!namespace) return nothingDue;
      const write = edit(namespace, (draft) => {
        for (const key of keys) setMetadata(draft, 'annotations', settingPrefix + key, 'enabled');
      });
      const message = `Namespace ${namespace.metadata.name} has opted in to ${keys.join(' and ')}.`;
      const binds = actionsFor(isKnown(binding) ? bindingWrite(binding) : undefined, {
        reason: 'HoldUpdated',
        message: `ValidatingAdmissionPolicyBinding ${holdName} is made.`,
        whenRefused: () => undefined,
      });
      const actions = [...actionsFor(write, { reason: 'NamespaceProtected', message }), ...binds];
      return { actions, findings: [] };
    },
  };
}

/** Opts a namespace in, protects its disks, and returns once that is proved or cannot be. */
export async function protectNamespace(
  options: SessionOptions,
  name: string,
  keys: SettingKey[],
): Promise<Report & { proved: string[] }> {
  const key = namespaceRef(name);
  const opting = await runUntilDone(optIn(keys), key, options);
  if (opting.ending !== 'done' || options.config.dryRun) return { ...opting, proved: [] };
  const { findings, ...run } = await runUntilDone(protection, key, options, {
    timeout: policyTimeout,
  });
  const actions = [...opting.actions, ...run.actions];
  if (findings.some(({ reason }) => reason === 'ProtectionMissing'))
    return { actions, findings, proved: [] };
  const check = await checkNamespace(options, name, options.cluster, policyTimeout);
  const more = check.findings
    .filter(({ message }) => !findings.some((one) => one.message === message))
    .map((one) => findingEntry(options, 'protect-claims', one));
  return { actions, findings: [...findings, ...more], proved: check.proved };
}
